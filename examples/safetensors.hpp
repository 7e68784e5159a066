// Reads a safetensors file whose header has no spaces, as gemm-tuner and that library write them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

#include "harness.hpp"

[[noreturn]] inline void fail(const std::string& reason) { fail(reason.c_str()); }

using Shape = std::vector<std::int64_t>;

struct Tensor {
  std::string dtype;
  Shape shape;
  std::uint64_t start = 0, bytes = 0;  // in the file

  std::string description() const {
    std::string text = dtype + " [";
    for (const std::int64_t& size : shape)
      text += (&size == &shape[0] ? "" : ", ") + std::to_string(size);
    return text + "]";
  }
};

class Safetensors {
 public:
  const std::string path;
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;

  explicit Safetensors(const std::string& path) : path(path), file_(path, std::ios::binary) {
    std::uint64_t length = 0;
    if (!file_.read(reinterpret_cast<char*>(&length), sizeof length)) fail("cannot read " + path);
    const std::uint64_t size = std::filesystem::file_size(path), start = sizeof length + length;
    if (length == 0 || length > size - sizeof length) fail(path + " is no whole safetensors file");
    std::string header(length, ' ');
    file_.read(header.data(), length);

    const std::regex entry(
        R"re("([^"]+)":\{"dtype":"(\w+)","shape":\[([\d,]*)\],"data_offsets":\[(\d+),(\d+)\]\})re");
    for (std::sregex_iterator found(header.begin(), header.end(), entry), end; found != end;
         ++found) {
      const std::uint64_t first = std::stoull((*found)[4]), last = std::stoull((*found)[5]);
      if (first > last || last > size - start) fail(path + " is cut short");
      tensors[(*found)[1]] = {(*found)[2], numbers_in((*found)[3]), start + first, last - first};
    }
    std::smatch facts;
    if (!std::regex_search(header, facts, std::regex(R"re("__metadata__":\{[^}]*)re"))) return;
    const std::regex pair(R"re("(\w+)":"([^"]*)")re");
    for (std::sregex_iterator found(facts[0].first, facts[0].second, pair), end; found != end;
         ++found) {
      metadata[(*found)[1]] = (*found)[2];
    }
  }

  bool has(const std::string& name) const { return tensors.count(name); }

  const Tensor& at(const std::string& name) const {
    if (!has(name)) fail(path + " lacks " + name);
    return tensors.at(name);
  }

  void expect(const std::string& name, const Tensor& wanted) const {
    const std::string found = at(name).description();
    if (found == wanted.description()) return;
    fail(name + " is " + found + " in " + path + ", but the table needs " + wanted.description());
  }

  std::vector<char> read(const std::string& name) {
    std::vector<char> bytes(at(name).bytes);
    if (!file_.seekg(at(name).start).read(bytes.data(), bytes.size())) fail("cannot read " + path);
    return bytes;
  }

 private:
  std::ifstream file_;

  static Shape numbers_in(const std::string& list) {
    Shape numbers;
    std::istringstream text(list);
    for (std::string word; std::getline(text, word, ',');) numbers.push_back(std::stoll(word));
    return numbers;
  }
};

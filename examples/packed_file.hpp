// One GPU's file from `gemm-tuner pack`: checks it against a table, and loads its arrays.
#pragma once

#include <list>
#include <set>

#include "gemm_tuned.hpp"
#include "safetensors.hpp"

inline std::string safetensors_name(gemm_tuned::Type type) {
  using gemm_tuned::Type;
  static const std::map<Type, std::string> names{
      {Type::fp16, "F16"}, {Type::bf16, "BF16"},        {Type::fp32, "F32"},
      {Type::int8, "I8"},  {Type::fp8_e4m3, "F8_E4M3"}, {Type::uint8, "U8"},
      {Type::int4, "U8"},  {Type::fp4_e2m1, "U8"}};
  if (!names.count(type)) fail("the table has a type that this example does not take");
  return names.at(type);
}

// Arrays on the GPU, which last as long as this does. Each is aligned as the kernels need.
class DeviceArrays {
 public:
  char* add(std::size_t bytes) { return buffers_.emplace_back(bytes).data; }

  char* add(const std::vector<char>& bytes) {
    char* data = add(bytes.size());
    check(cudaMemcpy(data, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    return data;
  }

 private:
  std::list<Buffer<char>> buffers_;
};

// One product's arrays on the GPU. Those that its format or its epilogue lacks are null.
struct Product {
  const void *weight, *scales, *bias;
  const std::uint8_t* zero_points;
};

class PackedFile {
 public:
  explicit PackedFile(const std::string& path) : file_(path) {
    if (file_.metadata["format"] != "gemm-tuner") fail(path + " is not from `gemm-tuner pack`");
    const std::string version = file_.metadata["version"];
    if (version != "1") fail(path + " has version " + version + ", and this program reads 1");
  }

  int number(const std::string& key) const { return std::stoi(file_.metadata.at(key)); }

  // The id, among all GPUs' experts, of the first in this file's stack.
  std::int64_t first_expert(const gemm_tuned::Experts& layer) const {
    return number("rank") * number("expert_parallel") / number("gpus") * layer.experts;
  }

  // The blocks of the model that have this layer. One that is in no block, as the head is, has 0.
  std::set<std::string> blocks_with(const gemm_tuned::Layer& layer) const {
    const std::string start = std::string(layer.name) + ".";
    std::set<std::string> blocks;
    for (const auto& [name, tensor] : file_.tensors) {
      if (name.rfind(start, 0) != 0 || !std::isdigit(name[start.size()])) continue;
      blocks.insert(name.substr(start.size(), name.rfind('.') - start.size()));
    }
    if (blocks.empty()) fail(file_.path + " has no layer " + layer.name);
    return blocks;
  }

  // A grouped projection has several matrices, and so do experts that are listed as linear layers.
  std::int64_t matrices_in(const gemm_tuned::Linear& layer, const std::string& block) const {
    const Shape& shape = file_.at(names_of(layer, block).weight).shape;
    return shape.size() == 3 ? shape[0] : 0;
  }

  void check_against(const gemm_tuned::Linear& layer) {
    checked_.insert(layer.name);
    for (const std::string& block : blocks_with(layer)) {
      check_product(names_of(layer, block), layer.problem(1), matrices_in(layer, block));
    }
  }

  void check_against(const gemm_tuned::Experts& layer) {
    checked_.insert(layer.name);
    gemm_tuned::Problem down = layer.problem(1);
    down.m = layer.hidden_size, down.k = layer.intermediate_size;
    for (const std::string& block : blocks_with(layer)) {
      check_product(names_of(layer, block, "gate_up"), layer.problem(1), layer.experts);
      check_product(names_of(layer, block, "down"), down, layer.experts);
    }
  }

  // The file's layers that `check_against` has not seen, such as a batch of products.
  std::set<std::string> unchecked() const {
    std::set<std::string> names;
    for (const auto& [layer, block] : products()) {
      if (!checked_.count(layer)) names.insert(layer);
    }
    return names;
  }

  std::string blocks() const {
    std::set<std::string> blocks;
    for (const auto& [layer, block] : products()) blocks.insert(block);
    std::string text;
    for (const std::string& block : blocks) text += (text.empty() ? "" : ", ") + block;
    return text;
  }

  // `which` is "gate_up" or "down" for experts. With `parts`, it loads only that matrix of a stack.
  Product load(DeviceArrays& arrays, const gemm_tuned::Layer& layer, const std::string& block,
               const std::string& which = "", std::int64_t part = 0, std::int64_t parts = 1) {
    const auto loaded = [&](const std::string& name) -> const void* {
      if (!file_.has(name)) return nullptr;
      const std::vector<char> all = file_.read(name);
      const std::size_t size = all.size() / parts;
      return arrays.add({all.begin() + part * size, all.begin() + (part + 1) * size});
    };
    const Names names = names_of(layer, block, which);
    return {loaded(names.weight), loaded(names.scales), loaded(names.bias),
            static_cast<const std::uint8_t*>(loaded(names.zero_points))};
  }

 private:
  Safetensors file_;
  std::set<std::string> checked_;

  // Each one's layer and block. A norm has one axis, and so is never taken for one.
  std::set<std::pair<std::string, std::string>> products() const {
    const std::regex pattern(R"((\w+)\.([\d.]+)\.(weight|gate_up))");
    std::set<std::pair<std::string, std::string>> found;
    for (const auto& [name, tensor] : file_.tensors) {
      std::smatch parts;
      if (tensor.shape.size() > 1 && std::regex_match(name, parts, pattern))
        found.emplace(parts[1], parts[2]);
    }
    return found;
  }

  struct Names {
    std::string weight, scales, zero_points, bias;
  };

  static Names names_of(const gemm_tuned::Layer& layer, const std::string& block,
                        const std::string& which = "") {
    const std::string stem = layer.name + ("." + block + ".") + which;
    const std::string start = which.empty() ? stem : stem + "_";
    return {which.empty() ? stem + "weight" : stem, start + "scales", start + "zero_points",
            start + "bias"};
  }

  // The problem's m is the outputs, and its k the inputs. `stacked` is 0 for a single matrix.
  void check_product(const Names& names, const gemm_tuned::Problem& p, std::int64_t stacked) const {
    using gemm_tuned::Type;
    const auto expect = [&](const std::string& name, bool is_wanted, Type type, Shape shape) {
      if (stacked) shape.insert(shape.begin(), stacked);
      if (is_wanted) return file_.expect(name, {safetensors_name(type), shape});
      if (file_.has(name)) fail(file_.path + " has " + name + ", which the table's layer lacks");
    };
    const gemm_tuned::WeightFormat& format = p.format();
    const std::int64_t in_a_byte =
        p.a_dtype() == Type::int4 || p.a_dtype() == Type::fp4_e2m1 ? 2 : 1;
    const std::int64_t groups = format.depth ? (p.k + format.depth - 1) / format.depth : 1;
    const Shape grid{(p.m + format.rows - 1) / format.rows, groups + format.tail};
    const Shape matrix = p.transa == 'T' ? Shape{p.m, p.k / in_a_byte} : Shape{p.k, p.m};
    expect(names.weight, true, p.a_dtype(), matrix);
    expect(names.scales, p.is_quantised(), format.scale_dtype.value_or(p.dtype), grid);
    expect(names.zero_points, format.zero_points, Type::uint8, grid);
    expect(names.bias, has_bias(p.epilogue), p.out_dtype, {p.m});
  }
};

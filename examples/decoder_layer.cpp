// Runs the products and experts of one block of a model, from a file that `gemm-tuner pack` wrote.
// See README.md for how to build it, and for its inputs and outputs.
#include <cuda_fp16.h>

#include <cstring>
#include <numeric>
#include <optional>

#include "model.hpp"
#include "packed_file.hpp"

using gemm_tuned::Type;

template <class T>
std::vector<char> bytes_of(const std::vector<T>& values) {
  const char* first = reinterpret_cast<const char*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

// Each layer's x and routing, from a file if there is one, and otherwise made up.
class Inputs {
 public:
  std::int64_t tokens = 16;

  explicit Inputs(const char* path) {
    if (!path) return;
    if (file_.emplace(path).tensors.empty()) fail(file_->path + " has no tensors");
    const Shape& shape = file_->tensors.begin()->second.shape;
    tokens = shape.empty() ? 0 : shape[0];
  }

  std::vector<char> x(const gemm_tuned::Layer& layer, Type type, std::int64_t width) {
    if (type != Type::bf16 && type != Type::fp16) fail("this example takes only bf16 and fp16");
    if (file_) return read(layer, ".x", safetensors_name(type), width);
    std::vector<float> x(tokens * width);
    for (float& value : x) value = std::normal_distribution<float>()(random_);
    if (type == Type::fp16) return bytes_of(std::vector<__half>(x.begin(), x.end()));
    return bytes_of(std::vector<__nv_bfloat16>(x.begin(), x.end()));
  }

  // A router gives ids among all GPUs' experts, and a call takes them among this GPU's.
  std::vector<char> ids(const gemm_tuned::Experts& layer, std::int64_t first_expert) {
    std::vector<std::int32_t> ids(tokens * layer.top_k);
    const std::int64_t total = std::max(layer.total_experts, layer.experts);
    for (std::int32_t& id : ids) id = random_() % total;
    if (file_)
      std::memcpy(ids.data(), read(layer, ".expert_ids", "I32", layer.top_k).data(),
                  4 * ids.size());
    for (std::int32_t& id : ids) id -= first_expert;  // Those that fall out of range add nothing.
    return bytes_of(ids);
  }

  std::vector<char> weights(const gemm_tuned::Experts& layer) {
    if (file_) return read(layer, ".expert_weights", "F32", layer.top_k);
    return bytes_of(std::vector<float>(tokens * layer.top_k, 1.0f / layer.top_k));
  }

 private:
  std::optional<Safetensors> file_;
  std::minstd_rand random_;

  std::vector<char> read(const gemm_tuned::Layer& layer, const char* part, const std::string& dtype,
                         std::int64_t width) {
    const std::string name = std::string(layer.name) + part;
    file_->expect(name, {dtype, {tokens, width}});
    return file_->read(name);
  }
};

class Block {
 public:
  Block(const char* path, const char* index, const char* inputs, const char* outputs)
      : file_(path), index_(index), inputs_(inputs), outputs_(outputs) {
    for (const auto& layer : model::linear_layers) file_.check_against(layer);
    for (const auto& layer : model::expert_layers) file_.check_against(layer);
    for (const auto& name : file_.unchecked())
      std::printf("%s: neither checked nor run, since no linear or experts layer has that name\n",
                  name.c_str());
  }

  void run(gemm_tuned::Context& ctx) {
    std::vector<const gemm_tuned::Linear*> layers;
    for (const auto& layer : model::linear_layers) {
      if (!file_.blocks_with(layer).count(index_)) continue;
      if (layer.dtype != Type::fp32) layers.push_back(&layer);
      else std::printf("%s.%s: not run, since it is in fp32\n", layer.name, index_.c_str());
    }
    std::map<const gemm_tuned::Linear*, const void*> given;
    for (const auto* layer : layers) {
      if (is_gated(layer->epilogue)) given[fed_by(*layer, layers)] = run_linear(ctx, *layer, nullptr);
    }
    for (const auto* layer : layers) {
      if (!is_gated(layer->epilogue)) run_linear(ctx, *layer, given[layer]);
    }
    for (const auto& layer : model::expert_layers) {
      if (file_.blocks_with(layer).count(index_)) run_experts(ctx, layer);
    }
    if (!layers_run_) fail("block " + index_ + " has no 16-bit layer; the file has " + file_.blocks());
  }

 private:
  PackedFile file_;
  const std::string index_;
  Inputs inputs_;
  const char* outputs_;
  DeviceArrays arrays_;
  int layers_run_ = 0;

  // A gate's MLP ends in a layer that mirrors its sizes, and whose name starts most like its own.
  static const gemm_tuned::Linear* fed_by(const gemm_tuned::Linear& gate,
                                          const std::vector<const gemm_tuned::Linear*>& layers) {
    const gemm_tuned::Linear* best = nullptr;
    std::size_t longest = 0;
    for (const auto* layer : layers) {
      if (layer->ldx != gate.ldy || layer->out_features != gate.in_features) continue;
      std::size_t alike = 0;
      while (gate.name[alike] && gate.name[alike] == layer->name[alike]) ++alike;
      if (layer != &gate && alike > longest) best = layer, longest = alike;
    }
    return best;
  }

  const void* run_linear(gemm_tuned::Context& ctx, const gemm_tuned::Linear& layer,
                         const void* given) {
    const std::int64_t tokens = inputs_.tokens, each = tokens * layer.ldy;
    const std::int64_t matrices = std::max<std::int64_t>(1, file_.matrices_in(layer, index_));
    const void* x = given ? given : arrays_.add(inputs_.x(layer, layer.dtype, layer.ldx));
    char* y = arrays_.add(2 * matrices * each);
    std::string plan;
    for (std::int64_t i = 0; i < matrices; ++i) {
      const Product w = file_.load(arrays_, layer, index_, "", i, matrices);
      gemm_tuned::LinearOptions options;
      options.weight_scales = w.scales, options.zero_points = w.zero_points, options.bias = w.bias;
      // Each matrix of a grouped projection has its own columns of x.
      const void* own_x = static_cast<const char*>(x) + 2 * (i * layer.in_features % layer.ldx);
      void* own_y = y + 2 * i * each;
      check(cudaDeviceSynchronize());
      const gemm_tuned::Status status = ctx.linear(layer, tokens, own_x, w.weight, own_y, options);
      if (!status) fail(status.message);
      plan = ctx.explain(layer, tokens, own_x, w.weight, own_y, options).reason;
    }
    report(layer, layer.out_dtype, y, matrices * each, plan);
    return y;
  }

  void run_experts(gemm_tuned::Context& ctx, const gemm_tuned::Experts& layer) {
    const Product first = file_.load(arrays_, layer, index_, "gate_up");
    const Product last = file_.load(arrays_, layer, index_, "down");
    gemm_tuned::ExpertsOptions options;
    options.gate_up_scales = first.scales, options.down_scales = last.scales;
    options.gate_up_zero_points = first.zero_points, options.down_zero_points = last.zero_points;
    options.gate_up_bias = first.bias, options.down_bias = last.bias;

    const std::int64_t tokens = inputs_.tokens, count = tokens * layer.hidden_size;
    const void* x = arrays_.add(inputs_.x(layer, layer.dtype, layer.hidden_size));
    const auto* ids =
        reinterpret_cast<std::int32_t*>(arrays_.add(inputs_.ids(layer, file_.first_expert(layer))));
    const auto* weights = reinterpret_cast<float*>(arrays_.add(inputs_.weights(layer)));
    void* y = arrays_.add(2 * count);
    check(cudaDeviceSynchronize());
    const gemm_tuned::Status status =
        ctx.experts(layer, tokens, x, ids, weights, first.weight, last.weight, y, options);
    if (!status) fail(status.message);
    report(
        layer, layer.dtype, y, count,
        ctx.explain(layer, tokens, x, ids, weights, first.weight, last.weight, y, options).reason);
  }

  template <class T>
  static std::vector<float> from_device(const void* y, std::size_t count) {
    std::vector<T> values(count);
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(values.data(), y, count * sizeof(T), cudaMemcpyDeviceToHost));
    return {values.begin(), values.end()};
  }

  void report(const gemm_tuned::Layer& layer, Type type, const void* y, std::size_t count,
              const std::string& plan) {
    const std::vector<float> values =
        type == Type::fp16 ? from_device<__half>(y, count) : from_device<__nv_bfloat16>(y, count);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    std::printf("%s.%s: rms %.4g; %s\n", layer.name, index_.c_str(), std::sqrt(squares / count),
                plan.c_str());
    ++layers_run_;
    if (!outputs_) return;
    std::filesystem::create_directories(outputs_);
    const auto path = std::filesystem::path(outputs_) / (std::string(layer.name) + ".f32");
    std::ofstream file(path, std::ios::binary);
    if (!file.write(bytes_of(values).data(), 4 * count).flush())
      fail("cannot write " + path.string());
  }
};

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 5) fail("usage: decoder_layer FILE BLOCK [INPUTS OUTPUT_FOLDER]");
  Block block(argv[1], argv[2], argc == 5 ? argv[3] : nullptr, argc == 5 ? argv[4] : nullptr);
  std::printf("%s fits the table\n", argv[1]);

  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamDefault));
  gemm_tuned::Context ctx(stream, model::tables, model::kernels);
  std::printf("%s\n", ctx.match().reason.c_str());
  block.run(ctx);
} catch (const std::exception& error) {
  fail(error.what());
}

// Starts a generated kernel as its launch describes, whatever its family.

namespace detail {

class Launcher {
 public:
  // Returns why the kernel cannot run, or null. This also loads it, so that no call has to.
  const char* open(const Launch& launch, const Kernels& kernels) {
    for (const Kernel& kernel : kernels) {
      if (std::strcmp(kernel.name, launch.name) == 0) function_ = kernel.function;
    }
    if (!function_) return "the context was not given the config's kernels";
    cudaFuncAttributes built{};
    const cudaError_t error = cudaFuncGetAttributes(&built, function_);
    if (failed(error) && error != cudaErrorNoKernelImageForDevice &&
        error != cudaErrorInvalidDeviceFunction) {
      return error == cudaErrorMemoryAllocation ? "the GPU had no memory free to load a kernel"
                                                : cudaGetErrorString(error);
    }
    // Code built for an older GPU runs here too, but has only the kernel's empty stand-in.
    if (error || built.ptxVersion < launch.architecture ||
        built.maxThreadsPerBlock < static_cast<int>(launch.threads)) {
      return "a kernel was not compiled for this GPU (Hopper needs sm_90a), or the compiler was "
             "too old for it";
    }
    // A block gets 48 KiB unless it asks.
    const int bytes = static_cast<int>(launch.shared_bytes);
    if (bytes > built.maxDynamicSharedSizeBytes &&
        failed(
            cudaFuncSetAttribute(function_, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes))) {
      return "a kernel needs more shared memory than this GPU has";
    }
    return nullptr;
  }

  Status start(const Launch& launch, std::int64_t tokens, void** arguments, Stream stream) const {
    cudaLaunchAttribute attributes[2]{};
    cudaLaunchConfig_t config{};
    const auto columns = static_cast<unsigned>(launch.grain ? ceil_div(tokens, launch.grain) : 1);
    config.gridDim = dim3(launch.blocks * columns), config.blockDim = dim3(launch.threads);
    config.dynamicSmemBytes = launch.shared_bytes, config.stream = stream;
    config.attrs = attributes;
    if (launch.cluster > 1) {
      attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
      attributes[config.numAttrs++].val.clusterDim = {launch.cluster, 1, 1};
    }
    if (launch.overlap) {
      attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    const cudaError_t error = cudaLaunchKernelExC(&config, function_, arguments);
    return failed(error) ? checked(error) : Status{};
  }

 private:
  // The error is ours to report, so the program's next check must not find it.
  static bool failed(cudaError_t error) {
    if (error) cudaGetLastError();
    return error;
  }

  const void* function_ = nullptr;
};

}  // namespace detail

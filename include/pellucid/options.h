#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace pellucid {

enum class OptimizationLevel {
  kNone,      ///< Every node runs as written, as a step of its own.
  kBasic,     ///< Adds rewrites that keep to standard operators.
  kExtended,  ///< Adds fusions.
  kAll,       ///< Adds the back end's choice of layouts and algorithms.
};

enum class Precision {
  kFull,  ///< Float32 arithmetic.
  kFast,  ///< Products of 16-bit factors where that is faster, about as accurate as float16.
};

struct SessionOptions {
  OptimizationLevel optimization = OptimizationLevel::kAll;
  /// Passes of the optimizer to leave out, by name. An unknown name is an error.
  std::vector<std::string> disabled_passes;
  /// Where to save the optimized model, as plain ONNX; "" saves nothing.
  std::string optimized_model_path;
  /// Threads that work on one run, the caller's included. 0 means as many as the process may use.
  int threads = 0;
  /// Records every run until Session::end_profiling().
  bool enable_profiling = false;
  /// The trace is named `<prefix>_<date>_<time>.json`.
  std::string profile_file_prefix = "pellucid_profile";
  /// Where a model given as bytes keeps its external data.
  std::string external_data_folder;
  /// Has runs treat subnormal floats as zero, which some processors do far faster. Either way,
  /// each thread's own floating-point mode is set aside for the run and restored after it.
  bool flush_subnormals = false;
  /// Sizes for the inputs' free dimensions, by name ("batch") and by denotation ("DATA_BATCH").
  /// An entry that matches no dimension is ignored.
  std::map<std::string, int64_t> dimensions_by_name;
  std::map<std::string, int64_t> dimensions_by_denotation;
  /// For a model that ONNX Runtime saved with its channels in blocks: their size, 8 or 16. With 0,
  /// loading fails unless the file reveals it.
  int nchwc_block = 0;
  /// "cpu", or an NVIDIA GPU as "cuda" or "cuda:N". Loading fails, with the reason, unless it can
  /// be used. Inputs and results are in the host's memory either way.
  std::string device = "cpu";
  /// Lets a GPU round the factors of convolutions and matrix products to TF32's 10 bits.
  bool use_tf32 = false;
  /// Has a GPU replay plans as CUDA graphs. While one is being recorded, another thread that waits
  /// for the whole device gets an error from CUDA.
  bool use_cuda_graphs = true;
  /// For the steps on the CPU, unless a note on a node says otherwise.
  Precision precision = Precision::kFull;
  /// Lets a thread that waits for work poll for 0.4 ms before it sleeps. Without that, runs take
  /// less processor time and more time.
  bool allow_spinning = true;
  /// Keeps a run's working memory for the next ones, while they need it. Otherwise it goes back to
  /// the system after every run.
  bool keep_arena = true;
  /// A folder in which the optimized graph and the packed weights are kept, for later sessions to
  /// map. With "" it is the one that PELLUCID_CACHE_DIR names, if any.
  std::string cache_dir;
};

}  // namespace pellucid

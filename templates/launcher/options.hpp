// What a context is told, and what it answers.

// What a call does when no tuned plan fits it.
enum class Mode {
  prefer,   // runs the default
  require,  // runs nothing, and returns Code::not_tuned
  off,      // every call is a miss, and runs the default
  insist,   // as require, and also where a row's winner cannot run but its library plan could
};

struct Match {
  const Table* table = nullptr;  // null if none fits
  std::string reason;
  bool complete = false;  // all that was tuned will really run; if not, the reason says why

  explicit operator bool() const { return table != nullptr; }
};

struct Explanation {
  const Row* row = nullptr;  // the row whose plan runs; null on a miss
  std::string reason;

  explicit operator bool() const { return row != nullptr; }
};

struct ContextOptions {
  Mode mode = Mode::prefer;
  void* workspace = nullptr;  // borrowed, and aligned to 256 bytes; default: the context's own
  std::size_t workspace_bytes = 0;
};

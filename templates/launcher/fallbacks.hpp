// What a quantised, experts or batch-invariant layer runs where no row's winner can.

namespace detail {

class Fallbacks {
 public:
  void add_neighbours(Blas& blas, const Table& table, const Kernels& kernels, bool same_library) {
    for (const Row& row : table.neighbours) {
      auto route = std::make_unique<Route>(blas, &table, row, kernels, same_library);
      if (!route->no_steps) neighbours_.push_back(std::move(route));
    }
  }

  // Returns why the bands that suit this card cannot run, or null.
  const char* add_bands(Blas& blas, const Tables& tables, const Kernels& kernels, bool is_hopper) {
    const char* trouble = is_hopper ? add_bands(blas, tables.hopper_bands, kernels) : nullptr;
    // The other cards' bands need not give the bits of Hopper's rows.
    if (is_hopper && tables.batch_invariant) return trouble;
    const char* next = trouble || !is_hopper ? add_bands(blas, tables.bands, kernels) : nullptr;
    return trouble ? trouble : next;
  }

  struct Found {
    Route* route = nullptr;
    bool is_neighbour = false;
    const char* setback = nullptr;  // why one that has the problem does not suit the call

    const char* words() const {
      return is_neighbour ? "a neighbouring count's plan" : "the default's band";
    }
  };

  Found find(const Call& call, Workspace workspace, bool with_neighbours) const {
    Found found;
    for (const bool is_neighbour : {true, false}) {
      if (is_neighbour && !with_neighbours) continue;
      for (const auto& route : is_neighbour ? neighbours_ : bands_) {
        if (route->row->problem.m != call.problem.m || !route->row->covers(call.problem)) continue;
        found.setback = route->against_steps(alignment_of(call), workspace);
        if (!found.setback) return {route.get(), is_neighbour};
      }
    }
    return found;
  }

 private:
  const char* add_bands(Blas& blas, Span<Row> rows, const Kernels& kernels) {
    const char* trouble = nullptr;
    for (const Row& row : rows) {
      auto route = std::make_unique<Route>(blas, nullptr, row, kernels, /*same_library=*/true);
      if (route->no_steps) trouble = route->no_steps;
      if (!route->no_steps) bands_.push_back(std::move(route));
    }
    return trouble;
  }

  std::vector<std::unique_ptr<Route>> neighbours_, bands_;
};

}  // namespace detail

// What each core's streams carry. From aie-pack on a core's code counts on this, but the IR says it only once the
// runtime sequence is written; `pantile check` needs it to run the stages in between.
#pragma once

#include <pantile/targets/aie/host_layout.hpp>

namespace pantile::detail::aie {

struct stream_plan {
  /// A load or a store. Each time it moves one box of its view, which is padded to whole objects.
  struct access {
    host_view view;
    std::int64_t view_bytes = 0;
    std::vector<std::int64_t> sizes;  ///< Of the box's loops, outermost first.
    std::vector<std::int64_t> strides;
    int stream = 0;
    std::int64_t objects = 1;
  };

  struct box {
    int access = 0;
    std::int64_t start = 0;  ///< In elements of the view.
  };

  /// In a core, an object that holds a row-major matrix is cut into row-major blocks.
  struct stream {
    std::string symbol;
    bool is_output = false;
    std::int64_t object_bytes = 0;
    std::int64_t width_bytes = 0;  ///< 0 if it is not cut.
    std::int64_t block_rows = 0;
    std::int64_t block_bytes = 0;
  };

  /// A FIFO at a shim, which takes an object from or for each of its cores in turn.
  struct channel {
    std::string fifo;
    int stream = 0;
    std::vector<int> cores;
  };

  int rows = 1;
  std::vector<access> accesses;
  std::vector<stream> streams;
  std::vector<channel> channels;
  std::vector<std::vector<box>> boxes;  ///< In order, for the core at column * rows + row.
};

/// For each kernel.
struct stage_notes {
  std::vector<stream_plan> streams;
  std::vector<host_layout> layouts;  ///< Empty until the sequence is written.
};

}  // namespace pantile::detail::aie

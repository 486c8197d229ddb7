#include <pantile/trace/aie_pictures.hpp>
#include <pantile/trace/check_records.hpp>

#include "fuzzer.hpp"

void read_input(std::string_view bytes) {
  using namespace pantile::detail;
  for (const traced_pass& pass : decode_trace(bytes).passes) {
    (void)picture_in<array_picture>(pass);
    (void)picture_in<dma_picture>(pass);
    (void)picture_in<timeline_picture>(pass);
    (void)picture_in<verdict_record>(pass);
    (void)picture_in<inputs_record>(pass);
    (void)picture_in<values_record>(pass);
    (void)picture_in<journey_record>(pass);
  }
}

// Runs per-channel quantize and dequantize shaders on 64-bit tensors, and checks them against fewbits on the host.
#include <cstdio>
#include <fewbits/fewbits.hpp>

#include "check.hpp"
#include "delegate.hpp"

namespace {

namespace fb = fewbits;

constexpr std::size_t rows = 96;
constexpr std::size_t columns = 1001;
constexpr int skipped_status = 77;

// The scales are a little small for a standard normal, so that both ends saturate.
delegate::request make_request(std::size_t count) {
  delegate::request wanted;
  for (std::size_t row = 0; row < count; ++row) {
    wanted.scales.push_back(0.015 + 0.0001 * static_cast<double>(row % rows));
    wanted.zero_points.push_back(static_cast<std::int64_t>(row % 41) - 20);
    wanted.indices.push_back(static_cast<std::int64_t>(row * 37 % count));
  }
  return wanted;
}

// Every other value lies at a tie between two codes, where a shader with other arithmetic would go wrong.
std::vector<double> make_table(const delegate::request& wanted, std::size_t width) {
  std::vector<double> table(wanted.scales.size() * width);
  check(fb::materialize(fb::defer(table.size(), fb::normal{0.0f, 1.0f}, /*seed=*/1), table));
  for (std::size_t i = 0; i < table.size(); i += 2) {
    table[i] = (static_cast<double>(i % 301) - 150.5) * wanted.scales[i / width];
  }
  return table;
}

bool agrees(const char* label, const delegate::result& answer, const std::vector<double>& table,
            const delegate::request& wanted) {
  const auto scheme = fb::per_channel(wanted.scales, wanted.zero_points, /*axis=*/0);
  const std::size_t width = table.size() / wanted.scales.size();
  const fb::dims shape{wanted.scales.size(), width};
  std::vector<std::int8_t> codes(table.size());
  std::vector<double> values(table.size());
  check(fb::quantize(fb::view(table.data(), shape), codes, scheme));
  check(fb::dequantize(fb::view(codes.data(), shape), values, scheme));

  std::size_t same_codes = 0;
  std::size_t same_values = 0;
  for (std::size_t i = 0; i < table.size(); ++i) {
    const auto row = static_cast<std::size_t>(wanted.indices[i / width]);
    if (answer.codes[i] == codes[i]) ++same_codes;
    if (answer.rows[i] == values[row * width + i % width]) ++same_values;
  }
  std::printf("%s: %zu codes and %zu values, of %zu each, equal fewbits'\n", label, same_codes, same_values,
              table.size());
  return same_codes == table.size() && same_values == table.size();
}

bool runs_fp64_table(const char* label, gpu::device& device, const delegate::request& wanted, std::size_t width) {
  const std::vector<double> table = make_table(wanted, width);
  const gpu::buffer buffer = delegate::upload(device, table);
  return agrees(label, delegate::quantize_and_look_up(device, buffer, wanted), table, wanted);
}

bool runs_deferred_table(gpu::device& device, const delegate::request& wanted) {
  const auto weight = fb::defer({rows, columns}, fb::normal{0.0f, 1.0f}, /*seed=*/1, fb::stream_of("embedding"));
  const gpu::buffer buffer = device.allocate(rows * columns);
  check(fb::materialize(weight, fb::view(static_cast<float*>(buffer.mapped), buffer.count)));

  std::vector<double> table(buffer.count);  // only for the comparison
  check(fb::materialize(weight, table));
  return agrees("deferred table", delegate::quantize_and_look_up(device, buffer, wanted), table, wanted);
}

bool refuses(const char* label, gpu::device& device, const delegate::request& wanted) {
  const gpu::buffer buffer = delegate::upload(device, make_table(wanted, columns));
  const int before = device.submissions();
  try {
    delegate::quantize_and_look_up(device, buffer, wanted);
  } catch (const delegate::refusal& cause) {
    std::printf("%s, after %d submissions: %s\n", label, device.submissions() - before, cause.what());
    return device.submissions() == before;
  }
  std::printf("%s was not refused\n", label);
  return false;
}

bool refuses_wide_index(gpu::device& device, delegate::request wanted) {
  wanted.indices[5] = (std::int64_t{1} << 32) + 1;  // a cast would look up row 1
  return refuses("index 2^32 + 1", device, wanted);
}

bool refuses_large_result(gpu::device& device, delegate::request wanted) {
  wanted.indices.resize(device.largest_buffer() / columns + 1);
  return refuses("too many indices", device, wanted);
}

}  // namespace

int main() {
  try {
    gpu::device device;
    std::printf("device: %s\n", device.name().c_str());
    const delegate::request wanted = make_request(rows);
    const bool all_well = runs_fp64_table("fp64 table", device, wanted, columns) &&
                          runs_fp64_table("70,000 rows", device, make_request(70000), 3) &&
                          runs_deferred_table(device, wanted) && refuses_wide_index(device, wanted) &&
                          refuses_large_result(device, wanted);
    return all_well ? 0 : 1;
  } catch (const gpu::unavailable& cause) {
    std::fprintf(stderr, "skipped: %s\n", cause.what());
    return skipped_status;
  } catch (const std::runtime_error& cause) {
    std::fprintf(stderr, "error: %s\n", cause.what());
    return 1;
  }
}

// Trains a small network in bf16 on any number of MPI ranks, with the same result on each number.
#include <mpi.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <fewbits/convert.hpp>
#include <optional>
#include <stdexcept>
#include <string>

#include "trainer.hpp"

namespace {

constexpr const char* usage = "usage: example_mpi LAST_STEP [--resume FILE] [--save FILE]";

struct request {
  std::uint32_t last_step = 0;
  std::optional<std::string> resume;
  std::optional<std::string> save;
};

request parse(const std::vector<std::string>& words) {
  if (words.size() % 2 != 1) throw std::runtime_error(usage);
  request wanted;
  const char* end = words[0].data() + words[0].size();
  const auto [stop, cause] = std::from_chars(words[0].data(), end, wanted.last_step);
  if (cause != std::errc{} || stop != end) throw std::runtime_error(usage);
  for (std::size_t i = 1; i < words.size(); i += 2) {
    if (words[i] != "--resume" && words[i] != "--save") throw std::runtime_error(usage);
    (words[i] == "--resume" ? wanted.resume : wanted.save) = words[i + 1];
  }
  return wanted;
}

// FNV-1a over each weight's 16 bits.
std::uint64_t checksum(const network::per_parameter<float>& weights) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const auto& layer : weights) {
    for (const float weight : layer) hash = (hash ^ fewbits::to_bf16(weight).bits) * 0x100000001B3;
  }
  return hash;
}

void run(const request& wanted, bool prints) {
  training_state state = make_shards();
  if (wanted.resume) {
    load(state, *wanted.resume);
  } else {
    initialise(state);
  }
  const std::uint64_t first_step = state.finished_steps;
  if (first_step > wanted.last_step) {
    throw std::runtime_error("the file is already at step " + std::to_string(first_step) + ", past the last step");
  }
  const double first_loss = network::test_loss(gather_weights(state));
  while (state.finished_steps < wanted.last_step) train_one_step(state);
  if (wanted.save) save(state, *wanted.save);

  const network::per_parameter<float> weights = gather_weights(state);
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (!prints) return;
  std::printf("ranks %d, steps %3" PRIu64 " to %3" PRIu64 ", loss %.4f to %.4f, checksum %016" PRIx64 "\n", ranks,
              first_step, state.finished_steps, first_loss, network::test_loss(weights), checksum(weights));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int status = 0;
  try {
    run(parse({argv + 1, argv + argc}), rank == 0);
  } catch (const std::runtime_error& cause) {  // thrown by all ranks alike
    if (rank == 0) std::fprintf(stderr, "error: %s\n", cause.what());
    status = 1;
  }
  MPI_Finalize();
  return status;
}

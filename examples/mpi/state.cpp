// The file is a released format, described in docs/reference/training-examples.md.
#include "state.hpp"

#include <mpi.h>

#include <cstdio>
#include <stdexcept>

namespace {

struct file_header {
  std::array<char, 8> magic{'f', 'e', 'w', 'b', 'i', 't', 's', 'T'};
  std::uint64_t version = 1;
  std::uint64_t finished_steps = 0;
};

constexpr int header_bytes = sizeof(file_header);
constexpr MPI_Offset value_bytes = sizeof(fewbits::bf16);

// If any rank failed they all throw, so that none is left waiting.
void require_of_all(bool succeeded, const std::string& complaint) {
  int all = succeeded ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (all == 0) throw std::runtime_error(complaint);
}

class shared_file {
 public:
  shared_file(const std::string& path, int mode) {
    const int result = MPI_File_open(MPI_COMM_WORLD, path.c_str(), mode, MPI_INFO_NULL, &file_);
    std::array<char, MPI_MAX_ERROR_STRING> cause{};
    int length = 0;
    MPI_Error_string(result, cause.data(), &length);
    require_of_all(result == MPI_SUCCESS, "cannot open '" + path + "': " + cause.data());
  }
  ~shared_file() { MPI_File_close(&file_); }
  shared_file(const shared_file&) = delete;
  shared_file& operator=(const shared_file&) = delete;

  bool read(MPI_Offset offset, void* data, int bytes) {
    MPI_Status status;
    return MPI_File_read_at(file_, offset, data, bytes, MPI_BYTE, &status) == MPI_SUCCESS && moved(status) == bytes;
  }

  bool write(MPI_Offset offset, const void* data, int bytes) {
    MPI_Status status;
    return MPI_File_write_at(file_, offset, data, bytes, MPI_BYTE, &status) == MPI_SUCCESS && moved(status) == bytes;
  }

  bool clear() { return MPI_File_set_size(file_, 0) == MPI_SUCCESS; }
  bool flush() { return MPI_File_sync(file_) == MPI_SUCCESS; }

 private:
  static int moved(const MPI_Status& status) {
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
  }

  MPI_File file_ = MPI_FILE_NULL;
};

// Calls `move(offset in the file, data, bytes)` on each of this rank's arrays, until one fails.
template <class State, class Move>
bool for_each_array(State& state, Move move) {
  MPI_Offset start = header_bytes;
  for (auto& layer : state.layers) {
    const std::int64_t columns = layer.place.global_shape[1];
    const auto bytes = static_cast<int>(layer.place.shape[0] * columns * value_bytes);
    for (auto* values : {&layer.parameters, &layer.first_moments, &layer.second_moments}) {
      const MPI_Offset offset = start + layer.place.offsets[0] * columns * value_bytes;
      if (bytes != 0 && !move(offset, values->data(), bytes)) return false;
      start += layer.place.global_shape[0] * columns * value_bytes;
    }
  }
  return true;
}

void write_file(const training_state& state, const std::string& path, bool writes_header) {
  shared_file file(path, MPI_MODE_CREATE | MPI_MODE_WRONLY);
  const std::string complaint = "cannot write '" + path + "': is the disk full?";
  require_of_all(file.clear(), complaint);
  file_header header;
  header.finished_steps = state.finished_steps;
  require_of_all(!writes_header || file.write(0, &header, header_bytes), complaint);
  require_of_all(for_each_array(state, [&](auto... piece) { return file.write(piece...); }), complaint);
  require_of_all(file.flush(), complaint);
}

}  // namespace

void save(const training_state& state, const std::string& path) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::string partial = path + ".partial";
  try {
    write_file(state, partial, rank == 0);
    require_of_all(rank != 0 || std::rename(partial.c_str(), path.c_str()) == 0, "cannot replace '" + path + "'");
  } catch (const std::runtime_error&) {
    if (rank == 0) std::remove(partial.c_str());
    throw;
  }
}

void load(training_state& state, const std::string& path) {
  shared_file file(path, MPI_MODE_RDONLY);
  const file_header known;
  file_header header;
  require_of_all(file.read(0, &header, header_bytes) && header.magic == known.magic,
                 "'" + path + "' was not saved by this example");
  require_of_all(header.version == known.version, "'" + path + "' has format version " +
                                                      std::to_string(header.version) + "; this program reads " +
                                                      std::to_string(known.version));
  require_of_all(for_each_array(state, [&](auto... piece) { return file.read(piece...); }),
                 "'" + path + "' is truncated");
  state.finished_steps = header.finished_steps;
}

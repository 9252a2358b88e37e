#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

/// A regular file, mapped read-only, so that its size costs no heap.
class mapped_file {
 public:
  /// Throws an `error` with the system's reason if the file cannot be mapped.
  explicit mapped_file(const std::string& path);
  ~mapped_file();
  mapped_file(const mapped_file&) = delete;
  mapped_file& operator=(const mapped_file&) = delete;

  /// The whole file; valid while this object lives.
  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace checkpoint

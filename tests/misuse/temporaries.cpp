// Temporaries that cannot be kept. Each value of MISTAKE must draw the warning, and without one there is none.
#include <array>
#include <fewbits/options.hpp>
#include <fewbits/schemes.hpp>
#include <vector>

namespace fb = fewbits;

/// It cannot be moved, and nothing says whether it owns its elements.
template <class T>
struct pinned {
  pinned();
  pinned(const pinned&) = delete;
  ~pinned();
  T* data() const;
  std::size_t size() const;
};

#ifndef MISTAKE
const auto made = fb::per_tensor(std::vector<float>(1), std::array<int, 1>());
#elif MISTAKE == 1
const auto made = fb::per_channel(pinned<float>(), 0);
#elif MISTAKE == 2
const auto made = fb::per_token(std::vector<float>(1), pinned<int>());
#elif MISTAKE == 3
const auto made = fb::per_tensor(pinned<float>());
#elif MISTAKE == 4
const auto made = fb::per_tensor(std::vector<float>(1), pinned<int>());
#elif MISTAKE == 5
const auto made = fb::noise(pinned<std::uint16_t>());
#elif MISTAKE == 6
const auto made = fb::noise(std::array<std::uint16_t, 1000>());
#endif

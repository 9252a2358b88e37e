#include "folder/quantize_layer.hpp"

#include <cstring>
#include <fewbits/runtime.hpp>

#include "codecs.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

fb::dtype code_type(const layer_format& target) {
  switch (target.codes) {
    case coding::int8: return fb::dtype::int8;
    case coding::fp8: return fb::dtype::e4m3fn;
    case coding::int4: return target.has_zero_points ? fb::dtype::uint4 : fb::dtype::int4;
    case coding::nf4: return fb::dtype::uint4;
    default: return fb::dtype::e2m1;
  }
}

// Flipping the sign bit of a two's complement code adds half of the range to it.
void make_unsigned(std::vector<std::uint32_t>& words, int bits) {
  const std::uint32_t signs = bits == 4 ? 0x88888888U : 0x80808080U;
  constexpr std::size_t step = 8;  // a loop of known length is vectorized at -O2
  std::size_t i = 0;
  for (; i + step <= words.size(); i += step) {
    for (std::size_t k = 0; k < step; ++k) words[i + k] ^= signs;
  }
  for (; i < words.size(); ++i) words[i] ^= signs;
}

class layer_conversion {
 public:
  layer_conversion(const std::string& name, const tensor& source, std::string_view data, const layer_target& target,
                   fb::overflow overflow)
      : source_(source),
        target_(target),
        format_(target.format),
        reader_(name, source, data, overflow),
        columns_(source.shape[1]),
        across_(divide_up(columns_, format_.group_size(columns_))),
        is_flat_(columns_ % format_.group_size(columns_) != 0) {}

  outcome run(const sinks& out, portion share) {
    outcome result{stored_bytes(source_), stored_bytes(target_.stored), 0, 0, {}};
    const std::int64_t length = slab_length(source_, columns_ * format_.rows_together(columns_));
    for_each_slab(element_count(source_.shape), length, share, [&](slab piece) {
      const float* values = nullptr;
      result.time([&] { quantize(values = reader_.floats(piece), piece); });
      decoded_.resize(static_cast<std::size_t>(piece.count));
      reader_.check(fb::runtime::dequantize(codes(piece), fb::view(decoded_.data(), shape_of(piece)), scheme(piece)),
                    piece);
      result.error += measure_deviation(values, decoded_.data(), piece.count);
      result.converted_elements += piece.count;
      result.time([&] { pack(piece); });
      for (const auto& [part, array] : target_.stored.parts) {
        const auto* bytes = reinterpret_cast<const char*>(buffers_[part].data());
        out.write(array.offset + bytes_of(part, piece.first), {bytes, bytes_of(part, piece.count)});
      }
      out.advance(bytes_done(source_, piece));
    });
    return result;
  }

 private:
  // How much of a part so many elements take, counted from the start of a slab.
  [[nodiscard]] std::size_t bytes_of(role part, std::int64_t elements) const {
    const entry& array = target_.stored.parts.at(part);
    std::int64_t lines = elements / columns_;  // indices of the array's first dimension
    if (part == role::zero_points) lines = divide_up(lines, 8);
    if (format_.codes == coding::nf4) lines = divide_up(elements, part == role::codes ? 2 : format_.group_size(0));
    return array.bytes / static_cast<std::size_t>(array.shape[0]) * static_cast<std::size_t>(lines);
  }

  [[nodiscard]] fb::dims shape_of(slab piece) const {
    return is_flat_ ? fb::dims{1, piece.count} : fb::dims{piece.count / columns_, columns_};
  }

  fb::any_view codes(slab piece) {
    const std::int64_t per_word = 32 / format_.code_bits();
    void* words = buffers_[role::codes].data();
    if (!format_.is_in_words() || columns_ % per_word == 0) return {code_type(format_), words, shape_of(piece)};
    return {code_type(format_), words, shape_of(piece), {divide_up(columns_, per_word) * per_word, 1}};
  }

  fb::any_scheme scheme(slab piece) {
    const std::int64_t size = format_.group_size(columns_);
    const fb::dims groups{divide_up(piece.count, size)};
    const std::string& dtype = target_.stored.parts.at(role::scales).dtype;
    const fb::any_view scales(scale_type(dtype), buffers_[role::scales].data(), groups);
    if (format_.codes == coding::nvfp4) return fb::nvfp4(scales, -1, target_.nvfp4_scale);
    if (format_.codes == coding::mxfp4) return fb::mx(scales);
    if (format_.codes == coding::nf4) return {fb::by_block{1, size}, scales, fb::nf4};
    if (!format_.has_zero_points) return {fb::by_block{1, size}, scales};
    return {fb::by_block{1, size}, scales, fb::any_view(fb::dtype::uint8, zero_points_.data(), groups)};
  }

  void quantize(const float* values, slab piece) {
    for (const auto& [part, array] : target_.stored.parts) {
      std::vector<std::uint32_t>& words = buffers_[part];
      words.resize((bytes_of(part, piece.count) + 3) / 4);
      std::memset(words.data(), 0, 4 * words.size());  // for the padding
    }
    if (format_.has_zero_points) zero_points_.resize(static_cast<std::size_t>(piece.count / columns_ * across_));
    fb::any_options options;
    fb::view<const float> importance(target_.importance.data(), columns_);
    if (is_flat_ && !target_.importance.empty()) {
      while (flat_importance_.size() < static_cast<std::size_t>(piece.count)) {
        flat_importance_.insert(flat_importance_.end(), target_.importance.begin(), target_.importance.end());
      }
      importance = fb::view<const float>(flat_importance_.data(), piece.count);
    }
    const auto weighted = fb::importance(importance);
    if (!target_.importance.empty()) options.set(fb::search_scales).set(weighted);
    // Given in their own type, 16-bit values are sure to come back finite in it.
    const bool is_16_bits = dtype_bits(dtype_of(source_)) == 16;
    const fb::any_view in(is_16_bits ? element_type(dtype_of(source_)) : fb::dtype::fp32,
                          is_16_bits ? reader_.stored(role::codes, piece) : values, shape_of(piece));
    reader_.check(fb::runtime::quantize_dynamic(in, codes(piece), scheme(piece), options, fb::non_finite::error),
                  piece);
  }

  // From the library's order of bits to the loader's.
  void pack(slab piece) {
    if (format_.codes == coding::nf4) {
      const fb::any_view nibbles(fb::dtype::uint4, buffers_[role::codes].data(), {divide_up(piece.count, 2) * 2});
      reader_.check(fb::runtime::repack(nibbles, nibbles, fb::packing::low_first, fb::packing::high_first), piece);
    } else if (format_.has_zero_points) {
      std::uint32_t* words = buffers_[role::zero_points].data();
      const std::uint8_t* next = zero_points_.data();
      for (std::int64_t row = 0; row < piece.count / columns_; ++row) {
        for (std::int64_t k = 0; k < across_; ++k)
          words[row / 8 * across_ + k] |= std::uint32_t{*next++} << (row % 8 * 4);
      }
    } else if (format_.is_in_words()) {
      make_unsigned(buffers_[role::codes], format_.code_bits());
    }
  }

  const tensor& source_;
  const layer_target& target_;
  const layer_format& format_;
  slab_reader reader_;
  std::int64_t columns_;
  std::int64_t across_;  // groups in a row
  bool is_flat_;         // NF4's blocks cross rows, so a slab is taken as one
  std::map<role, std::vector<std::uint32_t>> buffers_;
  std::vector<std::uint8_t> zero_points_;
  std::vector<float> flat_importance_;
  std::vector<float> decoded_;
};

}  // namespace

outcome quantize_layer(const std::string& name, const tensor& source, std::string_view data, const layer_target& target,
                       fb::overflow overflow, const sinks& out, portion share) {
  return layer_conversion(name, source, data, target, overflow).run(out, share);
}

}  // namespace checkpoint

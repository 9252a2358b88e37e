// Tuples of vectors. Every target includes this file after it has declared its `vec`.

/// Two vectors. Mostly they are `lanes` 64-bit elements as they lie in memory, or a quad's 16-bit dither values.
struct wide {
  vec first, second;
};

/// Four of anything. Kernels are unrolled by four vectors, a quad, since those narrow to one whole vector of bytes.
template <class Vector>
struct four {
  Vector a, b, c, d;
};

using quad = four<vec>;

/// The two words of 64-bit products.
struct product {
  vec high, low;
};

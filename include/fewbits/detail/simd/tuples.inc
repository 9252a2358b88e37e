// Groups of vectors, which every layer declares after its `vec`.

/// `lanes` 64-bit elements, as they lie in memory.
struct wide {
  vec first, second;
};

/// A tile: the elements of one step of a kernel. Four vectors narrow to one whole vector of bytes.
template <class Vector>
struct four {
  Vector a, b, c, d;
};

using quad = four<vec>;

/// The two words of 64-bit products.
struct product {
  vec high, low;
};

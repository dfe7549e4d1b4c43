import numpy as np

from bical.generator.composed.terms import inverse_frequencies, similarities, term_counts, tf_idf


def test_similarities_are_the_products_of_the_vectors_with_rare_and_common_words():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(400)]
    texts = ["", *(" ".join(["the lungs", *rng.choice(words, 4)]) for _ in range(300))]
    counts = term_counts(texts, 4096)
    vectors = tf_idf(counts, inverse_frequencies(counts))
    assert {2, 300} <= set((vectors > 0).sum(0))
    np.testing.assert_allclose(similarities(counts), vectors @ vectors.T, atol=1e-6)
    np.testing.assert_allclose(similarities(counts).diagonal(), [0] + [1] * 300, atol=1e-6)

"""Ranks sentences by how close their meaning is to a query's, with a model from Hugging Face.

The first run downloads the model, which is 90 MB.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

import ulna

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256


class Embedder:
    def __init__(self) -> None:
        self.session = ulna.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(MOST_TOKENS), Padding()
        self.tokenizer = tokenizer.compile()

    def __call__(self, sentences: list[str]) -> NDArray[np.float32]:
        """A vector of length 1 for each sentence: the mean of its tokens', without the padding."""
        encodings = self.tokenizer.encode_batch(sentences)
        feed = {
            "input_ids": [each.ids for each in encodings],
            "attention_mask": [each.attention_mask for each in encodings],
            "token_type_ids": [each.type_ids for each in encodings],
        }
        (tokens,) = self.session.run(["last_hidden_state"], feed)
        sums = np.einsum("std,st->sd", tokens, np.asarray(feed["attention_mask"], np.float32))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()

    vectors = Embedder()([arguments.query, *arguments.sentences])
    scores = vectors[1:] @ vectors[0]
    for index in np.argsort(-scores):
        print(f"{scores[index]:6.3f}  {arguments.sentences[index]}")


if __name__ == "__main__":
    main()

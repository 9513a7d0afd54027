"""Writes all-MiniLM-L6-v2 embeddings of sentences from the docstrings of installed modules.

    .venv-peers/bin/python benchmarks/peers/sentence_embeddings.py OUTPUT.npy [--count 20000]

It needs onnxruntime, tokenizers and huggingface_hub, and downloads the model's ONNX build.
"""

import argparse
import re
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, exported to ONNX
BATCH_SIZE = 64


def collect_sentences(count):
    """Return up to `count` distinct sentences of 5 to 14 words, in a seeded random order."""
    sentences = set()
    for directory in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for path in Path(directory).rglob("*.py"):
            for docstring in re.findall(r'"""(.*?)"""', path.read_text("latin-1"), re.DOTALL):
                text = " ".join(docstring.split())
                sentences.update(re.findall(r"\b[A-Z][a-z]+(?: [a-z,-]+){4,13}\.", text))
    return np.random.default_rng(0).permutation(sorted(sentences))[:count].tolist()


def embed_sentences(sentences):
    """Return mean-pooled embeddings of unit length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = None
    session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    token_ids = [list(encoding.ids) for encoding in map(tokenizer.compile().encode, sentences)]
    lengths = np.array([len(ids) for ids in token_ids])
    embeddings = np.empty((len(sentences), 384), np.float32)
    for length in np.unique(lengths):  # equal lengths need no padding
        indices = np.flatnonzero(lengths == length)
        for batch in np.array_split(indices, -(-len(indices) // BATCH_SIZE)):
            ids = np.array([token_ids[i] for i in batch])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            embeddings[batch] = session.run(None, inputs)[0].mean(axis=1)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    embeddings = embed_sentences(collect_sentences(options.count))
    np.save(options.output, embeddings)
    print(f"Wrote {len(embeddings):,} embeddings to {options.output}")


if __name__ == "__main__":
    main()

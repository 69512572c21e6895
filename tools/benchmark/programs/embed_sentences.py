"""fastembed with MiniLM from the model hub, on batches of sentences of changing lengths."""

import sys
from pathlib import Path

from _harness import measure
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

MODEL = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384)
model = TextEmbedding(MODEL, cache_dir=sys.argv[1], threads=int(sys.argv[2]))
words = Path(sys.argv[1], "words.txt").read_text("utf-8").split()
first, *batches = [[" ".join(words[i + j :][: 5 + i % 60]) for j in range(8)] for i in range(0, 707, 7)]
measure(lambda batch: [float(vector[0]) for vector in model.embed(batch)], first, batches)

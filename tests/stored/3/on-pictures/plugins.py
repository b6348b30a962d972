"""The encoder and the method that the models in this folder were fitted with."""

import zlib

import numpy as np
from scaling import SCALE

from benchmark.methods import Encoder, Method, Prediction, fit_head


class Blocks(Encoder):
    name = "blocks"

    def encode_with_tokens(self, images):
        tokens = np.stack([np.asarray(image.resize((2, 2))) / SCALE for image in images])
        return tokens.reshape(len(images), -1), tokens

    def encode_images(self, images):
        return self.encode_with_tokens(images)[0]

    def encode_texts(self, texts):
        return np.stack([np.random.RandomState(zlib.crc32(t.encode())).randn(12) for t in texts])


class LeastSquares(Method):
    name = "least-squares"

    def fit(self, data):
        rows = data.annotated_rows
        truth = np.nan_to_num(data.schema.activations(data.annotations[rows]), nan=0.5)
        self.weights = np.linalg.lstsq(data.train.embeddings[rows], truth)[0]
        self.head = fit_head(self.scores(data.train), self.scores(data.val), data)

    def scores(self, inputs):
        return (inputs.embeddings @ self.weights).clip(0, 1)

    def predict(self, inputs):
        scores = self.scores(inputs)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=scores,
            task_probabilities=self.head.probabilities(scores),
        )

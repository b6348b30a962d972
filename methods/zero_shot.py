"""Image-text similarity as the concept score, with no concept label at all."""

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs, Need, TrainingData
from benchmark.methods._features.zero_shot_scores import contrasted
from benchmark.methods._heads.common import PAPER_HEAD, HeadConfig
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._label_free import Calibrated, LabelFree, cosines
from benchmark.methods._training.scaling import Standardiser


class ZeroShot(LabelFree):
    """As in the paper: the cosine, after standardising across images and across prompts."""

    name = "zero-shot"
    about = About(
        description="The similarity of the picture to each concept's text.",
        citation="Debole et al., 2026",
        presets=PAPER_HEAD,
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS})
    Config = HeadConfig

    def fit(self, data: TrainingData) -> None:
        texts = data.text_embeddings
        assert texts is not None
        self._scaler = Standardiser.fit(data.train.embeddings)
        self._texts = contrasted(texts)
        self.head = fit_head(self._remember(data), self._scores(data.val), data)

    def _scores(self, inputs: Inputs) -> Array:
        return cosines(self._scaler(inputs.embeddings), self._texts)


class ZeroShotCalibrated(Calibrated):
    base = ZeroShot

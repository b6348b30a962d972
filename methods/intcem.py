"""The intervention-aware CEM (Espinosa Zarlenga et al., 2023), trained on its own corrections."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gumbel_softmax

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs
from benchmark.methods._neural.examples import Batch, Known
from benchmark.methods._neural.network import Bottleneck
from benchmark.methods.cem import Cem, CemNetwork

_POLICY_WIDTH = 64
_RULED_OUT = -1e4


class IntCemNetwork(CemNetwork):
    """A CEM with a scorer for each activation, and a policy that picks the next correction."""

    shares_scorer = False

    def add_layers(self) -> None:
        super().add_layers()
        self.policy = nn.Sequential(
            nn.Linear(self.head.in_features + self.layout.concepts, _POLICY_WIDTH),
            nn.LeakyReLU(),
            nn.Linear(_POLICY_WIDTH, self.layout.concepts),
        )

    def priorities(self, bottleneck: Bottleneck, known: Known) -> Tensor:
        """(images, concepts) logits of the concept to correct next."""
        state = torch.cat([self.mixtures(bottleneck, known).flatten(1), known.concepts], dim=1)
        logits: Tensor = self.policy(state.detach())
        return logits

    def loss(self, bottleneck: Bottleneck, batch: Batch) -> Tensor:
        """The concepts' term + w · policy loss + (task before + γᵀ · task after) / (1 + γᵀ)."""
        # On top of RandInt, each image starts with a share of corrections that grows in training.
        further = batch.progress * torch.rand_like(batch.known.concepts[:, :1])
        chance = self.config.randint + (1 - self.config.randint) * further
        start = batch.known.only(torch.rand_like(batch.known.concepts) < chance)
        horizon = int(torch.randint(self.config.horizon, ())) + 1

        rows = batch.annotated
        end, policy_loss = self._roll_out(
            bottleneck[rows], start[rows], batch.known[rows], batch.labels[rows], horizon
        )
        corrected = Known(start.values, torch.cat([start.concepts[: rows.start], end.concepts]))
        before = cross_entropy(self.classify(bottleneck), batch.labels)
        after = cross_entropy(self.classify(bottleneck, corrected), batch.labels)
        emphasis: float = self.config.discount**horizon
        task = (before + emphasis * after) / (1 + emphasis)
        policy_weight: float = self.config.policy_weight
        return task + policy_weight * policy_loss + self.concept_term(bottleneck, batch)

    def _roll_out(
        self, bottleneck: Bottleneck, known: Known, truth: Known, labels: Tensor, horizon: int
    ) -> tuple[Known, Tensor]:
        """What is known after the policy's corrections, and its loss against the best ones."""
        gains = self._gains(bottleneck, truth, labels)
        losses = []
        for _ in range(horizon):
            is_open = (truth.concepts - known.concepts.detach()) > 0.5
            any_open = is_open.any(dim=1)
            logits = self.priorities(bottleneck, known).masked_fill(~is_open, _RULED_OUT)
            best = gains.masked_fill(~is_open, _RULED_OUT).argmax(dim=1)
            losses.append((cross_entropy(logits, best, reduction="none") * any_open).mean())
            choice = gumbel_softmax(logits, hard=True) * is_open
            known = Known(known.values, known.concepts + choice)
        return known, torch.stack(losses).mean()

    @torch.no_grad()
    def _gains(self, bottleneck: Bottleneck, truth: Known, labels: Tensor) -> Tensor:
        """(images, concepts): how much each correction adds to the true class's logit."""
        change = self.mixtures(bottleneck, truth) - self.mixtures(bottleneck)
        true_class_weights = self.head.weight[labels].view_as(change)
        return self.layout.totals((change * true_class_weights).sum(dim=1))


class IntCem(Cem):
    name = "intcem"
    about = About(
        description="A CEM that is trained on corrections of its own choice.",
        citation="Espinosa Zarlenga et al., 2023",
        presets={"paper": {"start": "random", "embedding_size": 16}},
    )
    network_type = IntCemNetwork

    @dataclass(frozen=True)
    class Config(Cem.Config):
        horizon: PositiveInt = 6
        """The largest number T of corrections in a rollout."""
        discount: PositiveFloat = 1.1
        """The loss after T corrections weighs this to the power T."""
        policy_weight: NonNegativeFloat = 1.0
        """w."""

    def correction_order(self, inputs: Inputs) -> Callable[[Array], Array]:
        assert isinstance(self.network, IntCemNetwork)
        return self._given_known(inputs, self.network.priorities)

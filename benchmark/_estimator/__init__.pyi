from .classifier import ConceptClassifier as ConceptClassifier

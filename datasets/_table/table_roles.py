"""A sheet while its columns are given their roles."""

import re

from benchmark.datasets._table.cells import token
from benchmark.datasets._table.description import LEFT_OUT
from benchmark.datasets._table.evidence import Evidence
from benchmark.datasets._table.proposal import Proposal
from benchmark.datasets._table.sheet import Sheet, column_key

LABEL_NAME = re.compile(r"labels?|class(ification| name| id)?|category|target|y|dx|diagnosis")
MOST_NUMBERS_AS_VALUES = 20


class TableRoles:
    def __init__(self, sheet: Sheet, proposal: Proposal) -> None:
        self.sheet = sheet
        self.proposal = proposal
        self.given = proposal.given
        self.header_words = set(map(token, sheet.header))
        self._seen: dict[str, Evidence] = {}

    def evidence(self, name: str) -> Evidence:
        if (key := column_key(name)) not in self._seen:
            spelt = self.sheet.spelling(name)
            self._seen[key] = Evidence(spelt, self.sheet.coded(name), self.given.missing)
        return self._seen[key]

    def free(self) -> list[Evidence]:
        return [self.evidence(n) for n in self.sheet.header if not self.proposal.role_of(n)]

    def holder(self, role: str) -> str | None:
        return next((n for n in self.sheet.header if self.proposal.role_of(n) == role), None)

    def leave_out(self, name: str, reason: str) -> None:
        self.proposal.assign(name, LEFT_OUT, reason)
        self.proposal.notes.append(f"the column {name!r} is left out: {reason}")

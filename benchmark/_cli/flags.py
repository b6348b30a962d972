"""The flags that several commands have."""

import argparse
from pathlib import Path

Flags = argparse._ActionsContainer
"""A command's parser, or a group of its flags."""


def repeatable(flags: Flags, name: str, plural: str, metavar: str, purpose: str = "") -> None:
    text = f"{purpose}; repeatable" if purpose else "repeatable"
    flags.add_argument(name, dest=plural, action="append", metavar=metavar, help=text)


def add_sources(flags: Flags) -> None:
    add = flags.add_argument
    add("--data-dir", type=Path, metavar="DIR", help="holds a folder per dataset (./data)")
    add("--cache-dir", type=Path, metavar="DIR", help="for embeddings (the user's cache folder)")


def add_places(flags: Flags) -> None:
    add_sources(flags)
    flags.add_argument("--out", type=Path, metavar="DIR", help="records and the report (./results)")


def add_hardware(flags: Flags) -> None:
    flags.add_argument("--device", help="for the backbone: cpu, mps or cuda")
    flags.add_argument("--cache-dir", type=Path, metavar="DIR", help="for embeddings")


def add_project(flags: Flags) -> None:
    add = flags.add_argument
    add("folder", type=Path, metavar="DIR", help="a table dataset, or its dataset.toml")
    add("--answers", type=Path, metavar="DIR", help="where answers are kept (DIR/cbm-answers)")
    add("--method", metavar="NAME_OR_FILE", help="a built-in method or a plugin (vh-cbm-focus)")
    repeatable(flags, "--set", "settings", "KEY=VALUE", "a setting of the method")
    add("--backbone", metavar="MODEL", help="(facebook/dinov2-small)")
    add("--image-text", metavar="MODEL", help="for a method that has one beside its backbone")
    add("--cnn", metavar="MODEL", help="for a method that uses one")
    add("--detector", metavar="MODEL", help="for a method that uses one")
    add_hardware(flags)

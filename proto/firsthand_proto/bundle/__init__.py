"""Bundles: one run's evidence in one zip, which can be checked with nothing but a trust file."""

from firsthand_proto.bundle.reader import checkpoints_in, verify_bundle
from firsthand_proto.bundle.writer import write_bundle

__all__ = ["checkpoints_in", "verify_bundle", "write_bundle"]

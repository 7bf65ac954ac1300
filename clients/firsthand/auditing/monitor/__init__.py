"""Follows a ledger's log from outside, believing only a trust file and what it has seen itself."""

from firsthand.auditing.monitor.follow import Alarm, Monitor, Report

__all__ = ["Alarm", "Monitor", "Report"]

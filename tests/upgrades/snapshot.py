"""What `record.py` saves of a release, and how the same things are read from the current code."""

import gzip
import json
from pathlib import Path

from forge.configuration import read_configuration
from worker import Services

SAVED = Path(__file__).with_name("saved")
READING_COMMANDS = ("status", "timeline", "transcript", "effect list")


def save(path, content):
    path.write_bytes(gzip.compress(content, mtime=0))


def load(path):
    return gzip.decompress(path.read_bytes())


def printed_for(forge, run_id):
    """The JSON that each reading command prints for a run."""
    started = {command: forge.start(*command.split(), run_id, "--json") for command in READING_COMMANDS}
    return {command: json.loads(forge.finish(process).stdout) for command, process in started.items()}


def authority_of(settings_file, home):
    """The bytes whose digest a run pins when it begins with these settings."""
    return Services(read_configuration(settings_file).settings, home).authority

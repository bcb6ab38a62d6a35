"""Track a run's configuration metadata, and reject changes after a configuration has answers."""

from collections.abc import Callable, Iterable, Set
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.load_levels import LoadLevel
from thinkworth.runner.runs.metadata import ConfigurationMetadata, LatencyProfile, are_traits_equal, compute_fingerprint
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.jobs.job import Arm
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog

CHANGED_MESSAGE = (
    'The model file, template or server of "{}" has changed since this run began, '
    "so new answers would not be comparable. Restore it, or start a new run."
)


class MetadataTracker:
    """Stores metadata by configuration position. `started_positions` are the positions that have answers."""

    def __init__(self, assignment: Assignment, on_save: Callable[[dict[int, ConfigurationMetadata]], None]) -> None:
        self.saved, self._configurations, self._save = dict(assignment.setups), assignment.spec.configurations, on_save

    def record_preflight(self, groups: Iterable[ConfigurationGroup], started_positions: Set[int]) -> None:
        """Save the preflight metadata of configurations without answers. Check the others' model hashes."""
        arms = [arm for group in groups for arm in group.arms]
        for arm in arms:
            old_metadata = self.saved[arm.position] if arm.position in started_positions else arm.metadata
            if arm.configuration.replicas and None in (old_metadata.model_hash, arm.metadata.model_hash):
                arm.metadata.model_hash = old_metadata.model_hash  # a different replica is now the primary
            if arm.metadata.model_hash != old_metadata.model_hash:
                raise UserError(CHANGED_MESSAGE.format(arm.configuration.name))
        self._save_metadata({arm.position: arm.metadata for arm in arms if arm.position not in started_positions})

    def verify_group(self, group: ConfigurationGroup, fields: dict[str, object], started_positions: Set[int]) -> None:
        """Apply the running server's `fields`. Raise UserError if a started configuration has changed."""
        builds = {self.saved[position].server_build for position in started_positions if self.saved[position].command}
        # The template does not affect token speed, so a profile applies to every group with the speed key.
        candidates = (self.saved[position] for position in self._list_same_speed_arms(group.arms[0]))
        profile = next((entry.pace for entry in candidates if entry.pace and entry.machine == fields["machine"]), None)
        for arm in group.arms:
            metadata, configuration = arm.metadata, arm.configuration
            for name, value in (fields | {"crash_suspects": None, "pace": profile}).items():
                setattr(metadata, name, value)
            metadata.fingerprint = compute_fingerprint(metadata, configuration.model or "", configuration.system)
            old_metadata = self.saved[arm.position] if arm.position in started_positions else metadata
            stored_metadata = self.saved[arm.position]
            metadata.load_levels = stored_metadata.load_levels if stored_metadata.machine == metadata.machine else ()
            if (
                (metadata.command and builds - {metadata.server_build})
                or old_metadata.fingerprint != metadata.fingerprint
                or not are_traits_equal(old_metadata.traits, metadata.traits, across_hosts=bool(configuration.replicas))
            ):
                raise UserError(CHANGED_MESSAGE.format(configuration.name))

    def save_group(self, group: ConfigurationGroup, server_prompts: list[str | None]) -> None:
        for arm, prompt in zip(group.arms, server_prompts, strict=True):
            if prompt is not None:
                arm.metadata.prompt, arm.metadata.prompt_from = prompt, "server"
        self._save_metadata({arm.position: arm.metadata for arm in group.arms})

    def save_crash_suspects(self, crashes: CrashLog) -> None:
        self._save_fields({position: {"crash_suspects": crashes.export_suspects(position)} for position in self.saved})

    def set_profile(self, arm: Arm, profile: LatencyProfile) -> None:
        """Apply `profile` to all configurations with the arm's speed key, so that they share one machine's timings."""
        fields = {"pace": profile, "machine": arm.metadata.machine, "hardware": arm.metadata.hardware}
        self._save_fields(dict.fromkeys(self._list_same_speed_arms(arm), fields))

    def save_load_levels(self, arm: Arm, levels: Iterable[LoadLevel]) -> None:
        self._save_fields({arm.position: {"load_levels": tuple(levels)}})

    def _list_same_speed_arms(self, arm: Arm) -> list[int]:
        speed_key = arm.configuration.speed_key
        return [position for position in self.saved if self._configurations[position].speed_key == speed_key]

    def _save_fields(self, fields: dict[int, dict[str, Any]]) -> None:
        self._save_metadata({position: self.saved[position].model_copy(update=fields[position]) for position in fields})

    def _save_metadata(self, updates: dict[int, ConfigurationMetadata]) -> None:
        self._save(updates)
        self.saved |= {position: metadata.model_copy() for position, metadata in updates.items()}

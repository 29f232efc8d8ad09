"""Reading users' YAML files as editors save them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Self

from hydra._internal.core_plugins import file_config_source, structured_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from dehaze_lightning.config.named_groups import NAMED_GROUPS
from dehaze_lightning.errors import ConfigError

_parsed_files: dict[object, ConfigResult] = {}


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses a `# @package` line that follows a byte-order mark or a comment. The name must be the same."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            result = self._parsed(config_path, path)
        except UnicodeDecodeError as error:
            raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        if header := re.search(r"^#\s*@package\s+(\S+)", path.read_text("utf-8-sig"), re.MULTILINE):
            result.header["package"] = header[1]
        elif config_path.startswith("experiment/"):  # it can be in no other package
            result.header["package"] = "_global_"
        group, _, option = config_path.removesuffix(".yaml").partition("/")
        if group in NAMED_GROUPS and isinstance(result.config, DictConfig) and "_target_" in result.config:
            # Several files of these groups can be chosen at once, and each would overwrite the other's keys.
            name = re.sub(r"\W", "_", option)
            result.config = OmegaConf.create({name: OmegaConf.to_container(result.config)})
        return result

    def _parsed(self, config_path: str, path: Path) -> ConfigResult:
        """A grid composes every cell from the same few files, so each is parsed once."""
        key = self.path, self.provider, path.read_bytes() if path.is_file() else None
        if key not in _parsed_files:
            _parsed_files[key] = super().load_config(config_path)
        return deepcopy(_parsed_files[key])


class StructuredConfigSource(structured_config_source.StructuredConfigSource):
    """Hydra copies its sources for each composition, and with this one its whole store, which it only reads."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


@contextmanager
def files_read_as_saved() -> Iterator[None]:
    """Afterwards Hydra has its own sources back, since the caller may be a Hydra application itself."""
    Plugins.instance()  # This registers Hydra's own.
    types = SourcesRegistry.instance().types
    before = dict(types)
    types |= {source.scheme(): source for source in (FileConfigSource, StructuredConfigSource)}
    try:
        yield
    finally:
        types |= before

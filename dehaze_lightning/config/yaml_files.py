"""Reading users' YAML files as editors save them."""

import re
from pathlib import Path

from hydra._internal.core_plugins import file_config_source
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from dehaze_lightning.config.named_groups import NAMED_GROUPS
from dehaze_lightning.errors import ConfigError


class FileConfigSource(file_config_source.FileConfigSource):
    """Hydra's own misses a `# @package` line that follows a byte-order mark or a comment. The name must be the same."""

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            result = super().load_config(config_path)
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


def read_files_as_saved() -> None:
    SourcesRegistry.instance().types[FileConfigSource.scheme()] = FileConfigSource

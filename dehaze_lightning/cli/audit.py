"""`dehaze audit`."""

from typing import Annotated, Any

import typer

from dehaze_lightning.cli.options import Accept, ClearDir, DataDir, HazyDir, Json, SetName, print_json


def audit(
    data_dir: DataDir = None,
    split: Annotated[str, typer.Option(help="As data.split.")] = "standard",
    hazy: HazyDir = None,
    clear: ClearDir = None,
    set_name: SetName = None,
    accept: Accept = None,
    as_json: Json = False,
) -> None:
    """Show a folder's layout, pairs, splits, leaks and faults.

    The exit status is 1 if a file is unpaired or unreadable, or does not belong with its partner.
    """
    from dehaze_lightning.data.folders.audit import audit_folder
    from dehaze_lightning.data.folders.survey import Location
    from dehaze_lightning.data.splits import SplitRule

    found = audit_folder(Location(data_dir, hazy, clear, public_set=set_name), SplitRule(split), accept)
    if as_json:
        print_json(found)
    else:
        typer.echo("\n".join(_lines(found)).encode(errors="backslashreplace").decode())
    if found["faults"]:
        raise typer.Exit(1)


def _lines(found: dict[str, Any]) -> list[str]:
    from dehaze_lightning.terminal import counted, listing

    def amount(counts: dict[str, int]) -> str:
        return f"{counted(counts['pairs'], 'pair')} of {counted(counts['scenes'], 'scene')}"

    lines = [f"Layout: {found['layout']}", f"Usable: {amount(found)}"]
    if sizes := found["sizes"]:
        span = sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
        lines.append(f"Sizes: {span}; data.crop can be up to {found['largest_crop']}")
    if found["split"]:
        lines.append(f"Split: {found['split']}")
        lines += [f"  {part}: {amount(counts)}" for part, counts in found["splits"].items()]
    leaks = [" and ".join(f"{name} ({part})" for part, name in leak.items()) for leak in found["leaks"]]
    sections = (
        ("Notes", found["notes"], len(found["notes"])),
        ("Ignored files", found["ignored"], 5),
        ("Scenes on both sides of the data's own split", leaks, len(leaks)),
        ("Faults", found["faults"], len(found["faults"])),
    )
    for title, entries, limit in sections:
        lines.append(f"{title}:\n{listing(entries, limit)}" if entries else f"{title}: none")
    return lines

"""What every writer takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PublishOptions:
    """How to write an export in one of the field's formats."""

    runs: tuple[str, ...] = ()
    """Runs to write, marked as machine-made. MegaDetector JSON takes one, by default the dataset's only one."""
    conf: float | None = None
    """The confidence from which a run's boxes are written. By default its threshold; for MegaDetector JSON, all."""
    media: str | None = None
    """`copy`, `link` or `none`. By default COCO, VOC and Camtrap DP copy; CSV and MegaDetector JSON hold no images."""
    blur_people: bool = False
    strip_gps: bool = False
    precision: float | None = None
    """Degrees to round coordinates to; 0 keeps them exact. By default 0.1 for Camtrap DP, else exact."""
    utc_offset: str | None = None
    """Camtrap DP: such as `+02:00`, for deployments that have none."""
    title: str | None = None
    """Camtrap DP: the project's title. By default the dataset's name."""
    contributors: tuple[str, ...] = ()
    """Camtrap DP: people or organisations, as `Name` or `Name <email>`."""
    sampling_design: str | None = None
    """Camtrap DP: simpleRandom, systematicRandom, clusteredRandom, experimental, targeted or opportunistic."""
    license: str | None = None
    """Camtrap DP: of the data and the media, such as `CC-BY-4.0`."""

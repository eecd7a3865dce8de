"""The value in a rig file that says where TDC is."""

from dataclasses import dataclass

from diag_core.engine import ChannelSpec, Rig


@dataclass(frozen=True)
class TdcSetting:
    """One key of a rig file that can place TDC.

    Attributes
    ----------
    key : str
        ``tdc_after_mark_deg``, ``firing_tdc_deg`` or ``tdc_after_start_deg``.
    mark : ChannelSpec or None
        The channel that has the key. None for ``tdc_after_start_deg``, which is at the top of the file.
    angle_deg : float or None
        Its value, if the rig gives one.
    """

    key: str
    mark: ChannelSpec | None
    angle_deg: float | None

    def applied(self, rig: Rig, angle_deg: float | None) -> Rig:
        """``rig`` with this key set to ``angle_deg``."""
        if self.mark is None:
            return rig.changed(**{self.key: angle_deg})
        changed = self.mark.changed(**{self.key: angle_deg})
        return rig.model_copy(
            update={"channel": tuple(changed if spec == self.mark else spec for spec in rig.channel)}
        )


def tdc_settings(rig: Rig) -> list[TdcSetting]:
    """The keys that could place TDC: those that have a value come first, and a cam's last."""
    if rig.step_deg:
        return [TdcSetting("tdc_after_start_deg", None, rig.tdc_after_start_deg)]
    marks = [spec for spec in rig.channel if spec.role in ("angle", "cam") or _has_mark(spec)]
    keys = ["firing_tdc_deg" if spec.role == "angle" else "tdc_after_mark_deg" for spec in marks]
    settings = [TdcSetting(key, spec, getattr(spec, key)) for key, spec in zip(keys, marks, strict=True)]
    return sorted(settings, key=lambda s: (s.angle_deg is None, s.mark is not None and s.mark.role == "cam"))


def changed_setting(rig: Rig, earlier: Rig) -> tuple[TdcSetting, TdcSetting] | None:
    """The TDC setting whose value differs between two versions of a rig: as it is, and as it was."""
    was = {(one.key, one.mark and one.mark.key): one for one in tdc_settings(earlier)}
    pairs = ((one, was.get((one.key, one.mark and one.mark.key), one)) for one in tdc_settings(rig))
    return next(((now, before) for now, before in pairs if now.angle_deg != before.angle_deg), None)


def _has_mark(spec: ChannelSpec) -> bool:
    """Whether it is a crank channel that tells one place in the revolution. Even teeth do not."""
    even = spec.positions > 1 and not spec.has_mark
    return spec.role == "crank" and not even

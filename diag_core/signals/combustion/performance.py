"""What the engine delivers, from the torque and the fuel flow among a record's conditions."""

import numpy as np

from diag_core.engine.conditions import condition_number
from diag_core.engine.geometry import swept_volume_m3
from diag_core.records import Record


def engine_performance(record: Record, rpm: float, imep_net_bar: float) -> dict[str, float]:
    """Brake figures, friction and efficiency of the whole engine. What the record cannot give is NaN.

    Parameters
    ----------
    record : Record
        With the conditions ``torque_nm`` and ``fuel_g_s``. Efficiency also needs its engine's ``fuel_mj_kg``.
    rpm : float
        The mean speed.
    imep_net_bar : float
        The mean over the measured cylinders, which is taken to hold for all.

    Returns
    -------
    dict of str to float
    """
    engine = record.engine
    torque_nm, fuel_g_s = (condition_number(record.conditions, key) for key in ("torque_nm", "fuel_g_s"))
    swept_m3 = engine.cylinders * swept_volume_m3(engine) if engine.bore_mm and engine.stroke_mm else np.nan
    brake_j = np.radians(engine.cycle_deg) * (np.nan if torque_nm is None else torque_nm)
    cycles_per_s = 6 * rpm / engine.cycle_deg
    brake_kw, indicated_kw = (j * cycles_per_s / 1000 for j in (brake_j, 1e5 * imep_net_bar * swept_m3))
    flow_g_s = fuel_g_s if fuel_g_s and fuel_g_s > 0 else np.nan
    bsfc, isfc = (3600 * flow_g_s / kw if kw > 0 else np.nan for kw in (brake_kw, indicated_kw))
    fuel_kwh_g = (engine.fuel_mj_kg or np.nan) / 3600
    figures = {
        "bmep_bar": brake_j / swept_m3 / 1e5,
        "fmep_bar": imep_net_bar - brake_j / swept_m3 / 1e5,
        "brake_power_kw": brake_kw,
        "mechanical_efficiency_pct": 100 * brake_kw / indicated_kw
        if min(brake_kw, indicated_kw) > 0
        else np.nan,
        "bsfc_g_kwh": bsfc,
        "isfc_g_kwh": isfc,
        "brake_efficiency_pct": 100 / (bsfc * fuel_kwh_g),
        "indicated_efficiency_pct": 100 / (isfc * fuel_kwh_g),
    }
    return {key: float(value) for key, value in figures.items()}

"""Writes invented DataFrames as pandas saves them, each as Parquet and as CSV."""

import numpy as np
import pandas as pd

ROWS = 20
draw = np.random.default_rng(1)


def moments(zone: str) -> pd.DatetimeIndex:
    return pd.to_datetime(draw.integers(1.6e9, 1.7e9, ROWS), unit="s", utc=True).tz_convert(zone)


def waits(unit: str) -> pd.TimedeltaIndex:
    return pd.to_timedelta(draw.integers(-9999, 999_999, ROWS), unit="s").as_unit(unit)


label = draw.choice(["no", "yes"], ROWS)
frames = {
    "times": pd.DataFrame({
        "summer time": moments("America/New_York"), "offset": moments("+05:30"), "utc": moments("UTC"),
        **{unit: waits(unit) for unit in ("s", "ms", "us", "ns")}, "y": label,
    }).set_axis(pd.Index(draw.integers(0, 9, ROWS), name="shelf")),
    "dated": pd.DataFrame({"x": draw.random(ROWS).round(2), "y": label}, pd.date_range("2024-01-01", periods=ROWS)),
}
for name, frame in frames.items():
    frame.to_parquet(name + ".parquet", write_statistics=False)
    frame.to_csv(name + ".csv")
pd.DataFrame({"code": ["007", "7", "NA", None], "y": ["1.10", "1.1", "NA", "1.1"]}).to_parquet("text.parquet")

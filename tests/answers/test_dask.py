"""The guide's script, on a large table and a cluster of local processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytest.importorskip("distributed")
GUIDE = Path(__file__).parents[2] / "docs" / "how-to" / "classify-a-table.md"


@pytest.mark.filterwarnings("ignore::everken.EverkenWarning")
def test_workers_answer_as_one_process_does(model, ticket):
    bodies = [ticket("billing"), "another\nmatter", ticket("login"), None, "code"]
    table = pd.DataFrame({"id": map(str, range(20_000)), "body": bodies * 4000})
    for part in range(4):
        table[part * 5000 : (part + 1) * 5000].to_csv(f"export-{part}.csv", index=False)
    model.save("desk.ken")
    script = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.S)[-1]
    Path("classify.py").write_text(script.replace("export.csv", "export-*.csv"))
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "EVERKEN_CACHE": "cache"}
    subprocess.run([sys.executable, "classify.py"], env=variables, check=True, timeout=300)

    answered, alone = pd.read_parquet("answered"), model.predict(table[:5]).to_frame()
    assert answered.id.tolist() == table.id.tolist()
    assert answered.label.fillna("").tolist() == alone.label.fillna("").tolist() * 4000
    assert answered.error.notna().sum() == 4000 and set(alone.label.dropna()) == {
        "billing",
        "login",
    }

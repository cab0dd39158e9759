"""Times every feature, and prints a table for each. Name some to run only those."""

import subprocess
import sys

TITLES = {
    "pages": "Pages",
    "spacer": "Spacer",
    "plan": "Plan",
    "seeds": "Seeds",
    "dvh": "DVHs",
    "reference_plan": "The reference plan",
    "liver": "Liver dose",
    "rectum": "Rectum shape",
    "compare": "Comparing plans",
    "lifecycle": "Cohorts and training",
    "workers": "Several workers",
    "records": "Many records",
    "memory": "Memory under load",
}

failed = False
for name in sys.argv[1:] or TITLES:
    print(f"\n### {TITLES[name]}\n", flush=True)
    # A process each, so that one's imports and caches don't help the next.
    failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode != 0
sys.exit(failed)

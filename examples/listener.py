"""Wait for a face on a named stream, and print the pose from which a tracker would start.

firstpose serve --source 0
python examples/listener.py http://127.0.0.1:8000 default

The wait goes on across restarts of the server.
"""

import sys
from contextlib import closing

from firstpose.server.client import Client, ServerError

url, name = sys.argv[1:]
try:
    with closing(Client(url).listen(name, acquisitions_only=True)) as results:
        result = next(results)
except (OSError, ServerError) as error:
    sys.exit(f"cannot listen to {url}: {error}")
for face in result["faces"]:
    print(f"face {face['id']} at {face['translation_mm'][2]:.0f} mm, yaw {face['yaw_deg']:.1f} degrees")

"""Wait for a face on a named stream, and print the pose from which a tracker would start.

firstpose serve --source 0
python examples/listener.py http://127.0.0.1:8000 default
"""

import sys

from firstpose.server.client import Client

url, name = sys.argv[1:]
result = next(Client(url).listen(name, acquisitions_only=True))
for face in result["faces"]:
    print(f"face {face['id']} at {face['translation_mm'][2]:.0f} mm, yaw {face['yaw_deg']:.1f} degrees")

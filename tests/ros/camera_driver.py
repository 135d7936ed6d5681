"""Plays a camera to the example node over real ROS 2, and prints what comes back as JSON.

It runs in the Python that has rclpy:  python camera_driver.py SHOTS.json NODE_COMMAND...
"""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import rclpy
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

FRAME = "camera_optical_frame"


def numbers(vector):
    return [getattr(vector, axis) for axis in "xyzw" if hasattr(vector, axis)]


class Driver:
    def __init__(self, image_topic):
        self.node = rclpy.create_node("camera")
        self.images = self.node.create_publisher(Image, image_topic, qos_profile_sensor_data)
        self.infos = self.node.create_publisher(CameraInfo, "/camera/camera_info", qos_profile_sensor_data)
        self.node.create_subscription(PoseWithCovarianceStamped, "/head_pose", self.on_pose, 100)
        self.node.create_subscription(TFMessage, "/tf", self.on_tf, 100)
        self.poses = {}  # the latest for each stamp's whole second, which is the shot's number
        self.transforms = {}

    def on_pose(self, message):
        self.poses[message.header.stamp.sec] = {
            "frame": message.header.frame_id,
            "position": numbers(message.pose.pose.position),
            "orientation": numbers(message.pose.pose.orientation),
            "covariance": list(message.pose.covariance),
        }

    def on_tf(self, message):
        self.transforms[message.transforms[0].header.stamp.sec] = {
            link.child_frame_id: {
                "frame": link.header.frame_id,
                "position": numbers(link.transform.translation),
                "orientation": numbers(link.transform.rotation),
            }
            for link in message.transforms
        }

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def wait_for_node(self, process):
        while not (self.images.get_subscription_count() and self.infos.get_subscription_count()):
            assert process.poll() is None, "the node stopped"
            self.spin(0.1)

    def play(self, number, shot):
        """Sends the shot's CameraInfo, and then its image: a dozen times, or until a pose that is due comes."""
        for _ in range(5 if shot["info"] else 0):
            self.infos.publish(CameraInfo(**shot["info"]))
            self.spin(0.1)
        image = Image(**shot["image"], data=Path(shot["file"]).read_bytes())
        image.header.frame_id = FRAME
        image.header.stamp.sec = number
        for index in range(200):
            image.header.stamp.nanosec = index * 1_000_000
            self.images.publish(image)
            self.spin(0.1)
            is_answered = number in self.poses and number in self.transforms
            if index >= 12 and (is_answered or not shot["expects_pose"]):
                return


def main():
    plan = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    rclpy.init()
    driver = Driver(plan["image_topic"])
    with subprocess.Popen(sys.argv[2:], stderr=subprocess.PIPE, text=True) as process:
        try:
            driver.wait_for_node(process)
            for number, shot in enumerate(plan["shots"], 1):
                driver.play(number, shot)
        finally:
            process.send_signal(signal.SIGINT)
            log = process.communicate()[1]
            sys.stderr.write(log)
    numbers_played = range(1, len(plan["shots"]) + 1)
    answers = [{"pose": driver.poses.get(n), "tf": driver.transforms.get(n)} for n in numbers_played]
    print(json.dumps({"answers": answers, "log": log, "status": process.returncode}))


if __name__ == "__main__":
    main()

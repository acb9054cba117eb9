"""The one description of the graph, which `sim2real up`, the demo and the launch files start."""

import importlib.util
import os
import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.config.providers import choose_providers
from sim2real_ros.core.disk import sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.run_folder import default_record_dir, new_run_folder
from sim2real_ros.residual.registry import SHIPPED
from sim2real_ros.ros import isolation
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.drivers.interfaces import make_interfaces
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.names import NAMESPACE, absolute_namespace
from sim2real_ros.runtime.policy_runtime import PolicyLoop
from sim2real_ros.tasks.sections import ReachSection

_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class NodeProcess:
    name: str
    arguments: list[str]

    @property
    def executable(self) -> str:
        return f"{self.name}_node"

    @property
    def respawns(self) -> bool:
        """A learner goes on from its checkpoint. The death of any other is for a person to see."""
        return self.name == "residual"


@dataclass(frozen=True)
class Graph:
    """`environment` is what another terminal must set to reach it; this process has it already."""

    loaded: LoadedDeployment
    namespace: str
    run: Path
    processes: list[NodeProcess]
    environment: Mapping[str, str] = field(default_factory=dict)
    remappings: Mapping[str, str] = field(default_factory=dict)

    @property
    def shutdown_seconds(self) -> float:
        """How long (s) a node may take to end: the guard first finishes its stop."""
        limits = self.loaded.limits
        braked = np.isfinite(limits.velocity) & np.isfinite(limits.braking)
        return _GRACE_SECONDS + float(
            np.max(limits.velocity[braked] / limits.braking[braked], initial=0)
        )

    def terminal_command(self, verb: str) -> str:
        words = [f"{name}={value}" for name, value in self.environment.items()]
        # ./run names itself here, since its sim2real is on no other terminal's PATH.
        words += [shlex.quote(os.environ.get("SIM2REAL_COMMAND", "sim2real")), verb]
        return " ".join(words + ["--namespace", self.namespace] * (self.namespace != NAMESPACE))

    def startup_message(self) -> str:
        recording = f"Recording to {self.run}\n" * self.loaded.deployment.record.enabled
        return "".join(f"warning: {each}\n" for each in self.loaded.warnings) + (
            f"{recording}"
            f"To move the robot: {self.terminal_command('enable')}\n"
            f"To stop it: Ctrl-C, or {self.terminal_command('stop')}"
        )


def prepare_graph(
    config: Path,
    site: Path | None,
    namespace: str = NAMESPACE,
    autostart: bool = False,
    dry_run: bool = False,
) -> Graph:
    """Check every file, so that a mistake is reported once and nothing starts."""
    namespace = absolute_namespace(namespace)
    loaded = _checked_setup(config, site)
    shared_domain = isolation.configured_domain() is not None
    environment = isolation.isolate() if site else {}
    if not dry_run:
        loaded.require_speed_limits()
        for name in (namespace, *loaded.deployment.robot.command_topics):
            claim_name(name).close()
    if site and shared_domain:
        _refuse_live_robot(loaded)
    record_dir = loaded.deployment.record.dir or default_record_dir(config)
    if dry_run:
        own = {"preview": list[str]()}
        return Graph(
            loaded, namespace, record_dir, _processes(loaded, site, record_dir, own), environment
        )
    run = new_run_folder(record_dir)
    # A reset in simulation, or of another robot, must not clear this robot's fault.
    owner = "" if namespace == NAMESPACE else namespace.replace("/", "-")
    fault = run.parent / f"guard{owner}{'.sim' if site else ''}.yaml"
    # Each site is another robot, with a delay of its own.
    place = f".sim-{_mark(site)}" if site else ""
    delay = run.parent / f"delay{owner}{place}.yaml"
    return Graph(
        loaded,
        namespace,
        run,
        _processes(loaded, site, run, _runtime(loaded, fault, delay, autostart)),
        environment,
    )


def prepare_demo(config: Path, site: Path, record_dir: Path) -> Graph:
    """A graph that shares no command topic or service with any robot, even one on this machine."""
    loaded = _checked_setup(config, site)
    shared_domain = isolation.configured_domain() is not None
    environment = isolation.isolate()
    run = new_run_folder(record_dir)
    private = f"{NAMESPACE}_demo_{os.getpid()}"
    remappings = {topic: f"{private}/robot{topic}" for topic in loaded.deployment.topics}
    own = _runtime(loaded, run / "guard.sim.yaml", run / "delay.sim.yaml", autostart=False)
    # New parts in each run: a dozen fixed ones would show the same luck every time.
    own["sim"] = ["--seed", str(secrets.randbits(32))]
    processes = _processes(loaded, site, run, own)
    namespace = private if shared_domain else NAMESPACE
    return Graph(loaded, namespace, run, processes, environment, remappings)


def _checked_setup(config: Path, site: Path | None) -> LoadedDeployment:
    loaded = choose_providers(load_deployment(config.absolute()))
    PolicyLoop(loaded)
    make_interfaces(loaded, simulated=site is not None)
    keys = loaded.deployment.residual
    in_torch = keys and not keys.remote and keys.task_learner in SHIPPED
    if in_torch and not importlib.util.find_spec("torch"):
        raise InputError(
            f"{config}: its residual learns in PyTorch. Install that (pip install torch), or set "
            "residual.remote and run 'sim2real learner' on another machine."
        )
    if site:
        # Imported here, so that a real robot needs no MuJoCo.
        from sim2real_ros.sim.scenes.base import Scene
        from sim2real_ros.sim.sim_robot import SeedPurpose, SimRobot
        from sim2real_ros.sim.site import load_site

        cell = SimRobot(
            loaded, load_site(site, loaded.model.joints), SeedPurpose.LIVE.seed(0), False
        )
        if isinstance(loaded.deployment.task, ReachSection):
            Scene(loaded, cell).goal(1)
    return loaded


def _mark(site: Path) -> str:
    from sim2real_ros.sim.site import site_file

    return sha256(site_file(site).read_bytes())[:8]


def _refuse_live_robot(loaded: LoadedDeployment) -> None:
    topic = loaded.deployment.robot.joint_states
    with GraphClient(NAMESPACE) as remote:
        if remote.receives_joint_states(topic):
            raise InputError(
                f"a robot is already publishing {topic} in this ROS_DOMAIN_ID, and a simulated "
                "graph would command it. Unset ROS_DOMAIN_ID, or choose another."
            )


def _runtime(
    loaded: LoadedDeployment, fault: Path, delay: Path, autostart: bool
) -> dict[str, list[str]]:
    """The nodes that run a robot, each with the arguments that only it takes."""
    own: dict[str, list[str]] = {"guard": ["--memory", str(fault), *["--autostart"] * autostart]}
    last_live = fault.with_name(fault.name.replace("guard", "live", 1))
    own |= {"watchdog": [], "policy": ["--memory", str(delay), "--last-live", str(last_live)]}
    if loaded.deployment.record.enabled:
        own["recorder"] = []
    if loaded.deployment.residual and not loaded.deployment.residual.remote:
        checkpoints = delay.with_name(delay.stem.replace("delay", "learning", 1))
        own["residual"] = ["--memory", str(checkpoints)]
    return own


def _processes(
    loaded: LoadedDeployment, site: Path | None, run: Path, own: dict[str, list[str]]
) -> list[NodeProcess]:
    if site:
        own["sim"] = [*own.get("sim", []), "--site", str(site.absolute())]
    if site and "recorder" in own:
        own["recorder"] = [f"--site-name={site.stem}"]
    for name in own.keys() & {"policy", "recorder"}:
        own[name] += ["--engines", loaded.engine.cli_name, loaded.residual_engine.cli_name]
    shared = ["--config", str(loaded.path), "--run", str(run)]
    return [NodeProcess(name, shared + arguments) for name, arguments in own.items()]

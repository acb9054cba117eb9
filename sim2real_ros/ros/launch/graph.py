"""The description of the ROS graph that `sim2real up`, the demo and the launch files start."""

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
from sim2real_ros.learning.promoted_store import STORE_NAME
from sim2real_ros.learning.resumption import RobotIdentity, starting_residual
from sim2real_ros.recording.record_dir import claim_record_folders, find_record_dir
from sim2real_ros.recording.run_folder import new_run_folder
from sim2real_ros.ros import isolation
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.dds import can_find_every_local_process
from sim2real_ros.ros.drivers.interfaces import make_interfaces
from sim2real_ros.ros.local_only import local_discovery_environment, require_local_middleware
from sim2real_ros.ros.names import NAMESPACE, SINGLE_THREAD_ENV, absolute_namespace
from sim2real_ros.runtime.policy_runtime import PolicyRuntime

_EXIT_GRACE_SECONDS = 5.0
# For each node to start, the command-line arguments that only it takes.
_NodeArguments = dict[str, list[str]]


@dataclass(frozen=True)
class NodeProcess:
    """One node to start: its name, such as "guard", and its command-line arguments."""

    name: str
    arguments: list[str]

    @property
    def executable(self) -> str:
        """The name of the node's module and console script."""
        return f"{self.name}_node"

    @property
    def respawns(self) -> bool:
        """Whether it is restarted if it dies.

        Only the learner is, since it resumes from its checkpoint. Any other death needs a person.
        """
        return self.name == "residual"


@dataclass(frozen=True)
class Graph:
    """The nodes to start for one run of a deployment.

    Attributes:
        loaded: The deployment.
        namespace: The nodes' absolute namespace.
        run: The folder that this run writes to.
        processes: The nodes, in the order in which they start.
        environment: What another terminal must set to reach them; already set in this process.
        remappings: Topic and service names to remap in every node.
    """

    loaded: LoadedDeployment
    namespace: str
    run: Path
    processes: list[NodeProcess]
    environment: Mapping[str, str] = field(default_factory=dict)
    remappings: Mapping[str, str] = field(default_factory=dict)

    @property
    def shutdown_seconds(self) -> float:
        """How long a node may take to end, since the guard first brakes the robot to rest."""
        limits = self.loaded.limits
        braked = np.isfinite(limits.velocity) & np.isfinite(limits.braking)
        braking_seconds = limits.velocity[braked] / limits.braking[braked]
        return _EXIT_GRACE_SECONDS + float(np.max(braking_seconds, initial=0))

    @property
    def simulated(self) -> bool:
        """Whether the robot is the graph's own simulator."""
        return any(process.name == "sim" for process in self.processes)

    @property
    def node_environment(self) -> dict[str, str]:
        """The environment variables to set for each node, and for no other process.

        A discovery range that could hide a process is left to each node, since a parent launch
        file may start many more before them.
        """
        local = not self._open and can_find_every_local_process()
        return SINGLE_THREAD_ENV | (local_discovery_environment() if local else {})

    @property
    def _open(self) -> bool:
        return isolation.hears_other_machines(self.loaded.deployment.allow_remote, self.simulated)

    def terminal_command(self, verb: str) -> str:
        """Return the shell command that runs `sim2real VERB` on this graph from any terminal."""
        words = [f"{name}={value}" for name, value in self.environment.items()]
        # ./run sets this variable, since its sim2real is on no other terminal's PATH.
        words += [shlex.quote(os.environ.get("SIM2REAL_COMMAND", "sim2real")), verb]
        if self.namespace != NAMESPACE:
            words += ["--namespace", self.namespace]
        return " ".join(words)

    def startup_message(self) -> str:
        """Return the deployment's warnings, and how to move and stop the robot."""
        lines = [f"warning: {warning}" for warning in self.loaded.warnings]
        notice = self.loaded.task.script_notice(self.loaded.deployment.inputs.scripted)
        if notice and not self.simulated:
            lines.append(notice)
        if self.loaded.deployment.record.enabled:
            lines.append(f"Recording to {self.run}")
        lines.append(self.reach_message())
        lines.append(f"To move the robot: {self.terminal_command('enable')}")
        lines.append(f"To stop it: Ctrl-C, or {self.terminal_command('stop')}")
        return "\n".join(lines)

    def reach_message(self) -> str:
        """Say who can reach the graph, and how to change that."""
        residual, cure = self.loaded.deployment.residual, "set allow_remote: true in the deployment"
        if residual and residual.remote and not self._open:
            domain = ", and unset ROS_DOMAIN_ID" if self.simulated else ""
            return f"warning: a learner on another machine is not heard. For that, {cure}{domain}."
        if self.simulated:
            return f"The simulated robot's topics are below {self.namespace}/simulated."
        if self._open:
            return "allow_remote is set: any machine that ROS 2 reaches can operate the robot."
        return (
            "Only this machine is heard. "
            f"For an e-stop, driver, sensor or terminal on another, {cure}."
        )


def prepare_graph(
    config: Path,
    site: Path | None,
    namespace: str = NAMESPACE,
    autostart: bool = False,
    dry_run: bool = False,
) -> Graph:
    """Check every file and describe the graph, so that a mistake is reported before a node starts.

    With a `site`, the graph includes the simulator, and this process is confined to localhost.
    """
    namespace = absolute_namespace(namespace)
    loaded = _load_and_check(config, site)
    shared_domain = isolation.configured_domain() is not None
    environment = isolation.isolate() if site else {}
    if not (site or loaded.deployment.allow_remote):
        require_local_middleware()
    if not dry_run:
        loaded.require_speed_limits()
        # A policy node that has outlived its guard would send its setpoints to the new one.
        for name in (namespace, f"{namespace}/policy", *loaded.deployment.robot.command_topics):
            isolation.claim_name(name).close()
    if site and shared_domain:
        _refuse_live_robot(loaded.deployment.robot.joint_states)
    nodes: _NodeArguments = {"preview": []}
    if dry_run:
        run = find_record_dir(loaded)
    else:
        folders = claim_record_folders(loaded)
        run = new_run_folder(folders.runs)
        # A reset in simulation, or of another robot, must not clear this robot's fault.
        robot = "" if namespace == NAMESPACE else namespace.replace("/", "-")
        robot_suffix = f"{robot}.sim" if site else robot
        # Each site is another robot, with its own delay and its own residual.
        site_suffix = f"{robot}.sim-{_site_hash(site)}" if site else robot
        nodes = _runtime_nodes(loaded, folders.stores, robot_suffix, site_suffix, autostart)
        identity = RobotIdentity(site_suffix, namespace, site.stem if site else None)
        _pass_starting_residual(nodes, loaded, folders.stores, identity)
    return Graph(loaded, namespace, run, _processes(loaded, site, run, nodes), environment)


def prepare_demo(config: Path, site: Path, record_dir: Path) -> Graph:
    """Describe a simulated graph that shares no command topic or service with any robot."""
    loaded = _load_and_check(config, site)
    shared_domain = isolation.configured_domain() is not None
    environment = isolation.isolate()
    run = new_run_folder(record_dir)
    private = f"{NAMESPACE}_demo_{os.getpid()}"
    # The nodes remap the robot's own topics themselves. These rules add the operator's.
    remappings = {topic: f"{private}/robot{topic}" for topic in loaded.deployment.topics}
    nodes = _runtime_nodes(loaded, run, ".sim", ".sim", autostart=False)
    # New parts in each run: a dozen fixed ones would show the same luck every time.
    nodes["sim"] = ["--seed", str(secrets.randbits(32))]
    namespace = private if shared_domain else NAMESPACE
    processes = _processes(loaded, site, run, nodes)
    return Graph(loaded, namespace, run, processes, environment, remappings)


def _load_and_check(config: Path, site: Path | None) -> LoadedDeployment:
    """Load the deployment, and build once each part that a node could refuse to build."""
    loaded = choose_providers(load_deployment(config.absolute()))
    PolicyRuntime(loaded)
    make_interfaces(loaded, simulated=site is not None)
    residual = loaded.deployment.residual
    local_learner = residual.task_spec if residual and not residual.remote else None
    if local_learner and local_learner.needs_torch and not importlib.util.find_spec("torch"):
        raise InputError(
            f"{config}: its residual learns in PyTorch. Install that (pip install torch), or set "
            "residual.remote and run 'sim2real learner' on another machine."
        )
    if site:
        # Imported here, so that a real robot needs no MuJoCo.
        from sim2real_ros.sim.scenes.registry import make_scene
        from sim2real_ros.sim.sim_robot import SeedPurpose
        from sim2real_ros.sim.site import load_site

        make_scene(loaded, load_site(site, loaded.model.joints), SeedPurpose.LIVE.seed(0)).check()
    return loaded


def _site_hash(site: Path) -> str:
    from sim2real_ros.sim.site import site_file

    return sha256(site_file(site).read_bytes())[:8]


def _refuse_live_robot(joint_topic: str) -> None:
    with GraphClient(NAMESPACE) as client:
        if client.receives_joint_states(joint_topic):
            raise InputError(
                f"a robot is already publishing {joint_topic} in this ROS_DOMAIN_ID, and would "
                "follow the goals meant for the simulator. Unset ROS_DOMAIN_ID, or choose another."
            )


def _runtime_nodes(
    loaded: LoadedDeployment, folder: Path, robot_suffix: str, site_suffix: str, autostart: bool
) -> _NodeArguments:
    """List the nodes that run a robot. They keep state between runs in `folder`'s files."""
    nodes = {
        "guard": ["--store", str(folder / f"guard{robot_suffix}.yaml")],
        "watchdog": [],
        "policy": ["--store", str(folder / f"delay{site_suffix}.yaml")],
    }
    nodes["policy"] += ["--last-live", str(folder / f"live{robot_suffix}.yaml")]
    if autostart:
        nodes["guard"].append("--autostart")
    if loaded.deployment.record.enabled:
        nodes["recorder"] = ["--store", str(folder / f"performance{robot_suffix}.yaml")]
        nodes["recorder"] += ["--last-fault", str(folder / f"incident{robot_suffix}.yaml")]
    if loaded.deployment.residual and not loaded.deployment.residual.remote:
        nodes["residual"] = ["--store", str(folder / f"learning{site_suffix}")]
    return nodes


def _pass_starting_residual(
    nodes: _NodeArguments, loaded: LoadedDeployment, folder: Path, robot: RobotIdentity
) -> None:
    """Decide once which weights the run starts with, so that all of its nodes agree."""
    if (section := loaded.deployment.residual) is None:
        return
    start = starting_residual(loaded, robot)
    nodes["policy"] += ["--promoted", str(folder / f"{STORE_NAME}{robot.store_suffix}")]
    if start.message:
        nodes["policy"].append(f"--residual-message={start.message}")
    if start.folder and not section.weights:
        for name in nodes.keys() & {"policy", "recorder", "residual"}:
            nodes[name] += ["--weights", str(start.folder)]


def _processes(
    loaded: LoadedDeployment, site: Path | None, run: Path, nodes: _NodeArguments
) -> list[NodeProcess]:
    """Add the simulator if there is a site, and complete each node's arguments."""
    if site:
        nodes["sim"] = [*nodes.get("sim", []), "--site", str(site.absolute())]
    if site and "recorder" in nodes:
        nodes["recorder"].append(f"--site-name={site.stem}")
    for name in nodes.keys() & {"policy", "recorder"}:
        nodes[name] += ["--engines", loaded.engine.cli_name, loaded.residual_engine.cli_name]
    common = ["--config", str(loaded.path), "--run", str(run), *(["--simulated"] if site else [])]
    return [NodeProcess(name, common + arguments) for name, arguments in nodes.items()]

"""All of `doctor`'s checks, in order. It runs even where ROS or ONNX Runtime does not import."""

from collections.abc import Iterator

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.priority import can_lock_memory
from sim2real_ros.tools.doctor import machine
from sim2real_ros.tools.doctor.machine import Finding


def run_checks(loaded: LoadedDeployment | None, timeout: float) -> list[Finding]:
    """Check this computer and, given a deployment, its topics, listening for `timeout` (s)."""
    ros = machine.check_ros()
    findings = [ros, *_check_inference(loaded), machine.check_priority()]
    findings.append(machine.check_memory(can_lock_memory()))
    findings += [machine.check_buffers(), machine.check_power()]
    if loaded and loaded.deployment.cores:
        findings.append(machine.check_cores(loaded.deployment.cores))
    if loaded and loaded.release_differences:
        found = f"its {', '.join(loaded.release_differences)} differs"
        fix = "Put it back, or pass 'sim2real gate' again."
        findings.append(Finding("release", "error", found, fix))
    if loaded and ros.level == "ok":
        from sim2real_ros.tools.doctor.topics import check_topics

        findings += check_topics(loaded, timeout)
    return findings


def _check_inference(loaded: LoadedDeployment | None) -> Iterator[Finding]:
    if problem := machine.check_onnx_runtime():
        yield problem
        return
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.tools.doctor.providers import check_providers

    yield from check_providers()
    if loaded:
        try:
            label = choose_providers(loaded).engine.label
            yield Finding("the policy", "ok", f"will run on {label}")
        except InputError as error:
            yield Finding("the policy", "error", "cannot run as stated", str(error))

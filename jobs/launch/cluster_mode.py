"""Submit a command in cluster deploy mode, and report the driver's outcome.

The outcome is parsed from the log of spark-submit, whose exit code is 1 for every failure on YARN, and 0 on
Kubernetes (SPARK-26365).
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

from wherefrom.jobs.failures import find_run_error
from wherefrom.jobs.launch import driver
from wherefrom.jobs.startup.jvm import LOG4J_OPTION, prepare_jvm
from wherefrom.jobs.startup.properties import Properties
from wherefrom.runtime.errors import RunError, UserError

_APPLICATION_ID_PATTERN = re.compile(r"\b(application_\d+_\d+|spark-[0-9a-f]{32})\b")
_STATE_PATTERN = re.compile(r"Application (?:report|status) for \S+ \((?:state|phase): (\w+)\)")
_WAIT_REASON_PATTERN = re.compile(
    r"diagnostics: .*?\] (.*(?:limit exceeded|is empty).*)|pending reason: (\w*(?:Err|BackOff)\w*)"
    r"|(Retrying connect to server: \S+)\. Already tried 9 "
)
_APPLICATION_CREATED_PATTERN = re.compile(r"final status:|\t phase:")
_SUBMIT_ERROR_PATTERN = re.compile(r'(?m)^(?:Exception in thread "main" \S+|Error:) (.*)')
_DRIVER_MESSAGE_PATTERN = re.compile(r"(?m)^wherefrom: (.*)")
_CONTAINER_EXIT_CODE_PATTERN = re.compile(r"container name: (\S+)(?:\n(?!.*container name).*)*?\n\s*exit code: (\d+)")
_MAX_LOG_TAIL_LENGTH = 1000
_KUBECTL_TIMEOUT_SECONDS = 60


def submit_and_wait(spark_submit: list[str], command: list[str], properties: Properties) -> None:
    """Submit a command to YARN or Kubernetes, and wait until its driver exits.

    Args:
        spark_submit: The path of spark-submit, followed by its options.
        command: The wherefrom command line for the driver.
        properties: The Spark properties of the user and the site.

    Raises:
        RunError: The submission or the driver failed. It is a UserError if the driver exited with that code.
    """
    exit_code, log = _run_spark_submit([*spark_submit, driver.__file__, driver.describe_platform(), *command])
    if exit_code and not _APPLICATION_CREATED_PATTERN.search(log):
        cause = _find_last_match(_SUBMIT_ERROR_PATTERN, log) or log.strip()[-_MAX_LOG_TAIL_LENGTH:]
        raise find_run_error(log) or RunError(f"spark-submit failed: {cause}")

    application_id = _find_last_match(_APPLICATION_ID_PATTERN, log)
    is_yarn = properties["spark.master"].startswith("yarn")
    wait_key = "spark.yarn.submit.waitAppCompletion" if is_yarn else "spark.kubernetes.submission.waitAppCompletion"
    if properties.get(wait_key, "").lower() == "false":
        _print_status(f"{application_id} is submitted. Its outcome is not known, since {wait_key} is false")
        return
    if not is_yarn:
        _validate_pod_succeeded(log, properties)
    elif exit_code:
        raise _build_yarn_error(log, application_id)
    print(f"{application_id} has finished. _run.json in its output records what was read and written")


def _run_spark_submit(arguments: list[str]) -> tuple[int, str]:
    """Return the exit code of spark-submit, and its log without the state lines that repeat every second."""
    prepare_jvm()
    is_verbose = bool(os.environ.get("WHEREFROM_SPARK_LOG") or {"-v", "--verbose"} & set(arguments))
    environment = os.environ | {
        "WHEREFROM_SPARK_LOG": "info",
        "SPARK_SUBMIT_OPTS": f"{os.environ['SPARK_SUBMIT_OPTS']} {LOG4J_OPTION}",
    }
    log_lines = []
    printed_statuses = set()
    application_id = ""
    with subprocess.Popen(
        arguments, env=environment, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
    ) as process:
        try:
            for line in process.stderr or ():
                if is_verbose:
                    sys.stderr.write(line)
                application_id = application_id or _find_last_match(_APPLICATION_ID_PATTERN, line)
                status = _parse_status(line, application_id)
                if status and status not in printed_statuses:
                    printed_statuses.add(status)
                    _print_status(status)
                if not _STATE_PATTERN.search(line):
                    log_lines.append(line)
        except KeyboardInterrupt:
            process.terminate()
            if application_id:
                _print_status(f"{application_id} keeps running until you kill it on the cluster")
            raise
    return process.returncode, "".join(log_lines)


def _parse_status(line: str, application_id: str) -> str | None:
    """Return the status to print for a log line that gives the application's state or why it is waiting."""
    if state := _find_last_match(_STATE_PATTERN, line):
        return f"{application_id} is {state.lower()}"
    if wait_reason := _find_last_match(_WAIT_REASON_PATTERN, line):
        return f"waiting: {wait_reason}"
    return None


def _build_yarn_error(log: str, application_id: str) -> RunError:
    diagnostics = re.split(r"(?:\t diagnostics|Application diagnostics message): ", log)[-1]
    if message := _find_last_match(_DRIVER_MESSAGE_PATTERN, diagnostics):
        exit_code = int(_find_last_match(r"exitCode: (\d+)", diagnostics) or 1)
        return _build_driver_error(exit_code, message)
    if known_error := find_run_error(diagnostics):
        return known_error
    final_status = _find_last_match(r"final status: (\w+)", log).lower()
    first_lines = " ".join(diagnostics.splitlines()[:2])
    return RunError(
        f"{application_id} ended as {final_status}: {first_lines}\n"
        f"See its log: yarn logs -applicationId {application_id}"
    )


def _validate_pod_succeeded(log: str, properties: Properties) -> None:
    pod_name = _find_last_match(r"pod name: (\S+)", log)
    final_statuses = log.partition("Container final statuses:")[2]
    exit_codes = {name: int(code) for name, code in _CONTAINER_EXIT_CODE_PATTERN.findall(final_statuses)}
    container = properties.get("spark.kubernetes.driver.podTemplateContainerName", "spark-kubernetes-driver")
    have_all_exited = bool(exit_codes) and len(exit_codes) == final_statuses.count("container name:")
    if have_all_exited and container not in exit_codes:  # a pod template has renamed the driver's container
        container = max(exit_codes, key=exit_codes.__getitem__)
    if container not in exit_codes:
        raise RunError(
            f"The driver's pod {pod_name} gave no exit code: it was deleted or evicted, or the connection was lost."
        )
    exit_code = exit_codes[container]
    if exit_code == 0:
        return

    namespace = _find_last_match(r"namespace: (\S+)", log)
    kubectl_command = ["kubectl", "logs", pod_name, "--container", container, "--namespace", namespace]
    if context := properties.get("spark.kubernetes.context"):
        kubectl_command += ["--context", context]
    pod_log = _read_pod_log(kubectl_command)
    if message := _find_last_match(_DRIVER_MESSAGE_PATTERN, pod_log):
        raise _build_driver_error(exit_code, message)
    if known_error := find_run_error(final_statuses + pod_log):
        raise known_error
    raise _build_driver_error(exit_code, f"The driver exited with {exit_code}. See: {shlex.join(kubectl_command)}")


def _read_pod_log(kubectl_command: list[str]) -> str:
    """Return the end of the pod's log, or "" if kubectl is missing or times out."""
    with suppress(OSError, subprocess.TimeoutExpired):
        result = subprocess.run(
            [*kubectl_command, "--tail=1000"],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_KUBECTL_TIMEOUT_SECONDS,
            check=False,
        )
        return result.stdout
    return ""


def _build_driver_error(exit_code: int, message: str) -> RunError:
    return UserError(message) if exit_code == UserError.exit_code else RunError(message)


def _find_last_match(pattern: str | re.Pattern[str], text: str) -> str:
    """Return the captured text of the last match of `pattern`, or "" if there is none."""
    matches = re.findall(pattern, text)
    return "".join(matches[-1]) if matches else ""


def _print_status(status: str) -> None:
    print(status, file=sys.stderr)

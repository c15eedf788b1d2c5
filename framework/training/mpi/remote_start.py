"""Starts MPI's daemons in the workers of one job, without ssh. Runs on the agent, and needs Python 3.7.

  remote_start.py --relay NAME...   in the launcher, whose processes set these variables: takes the calls of rsh.sh
  remote_start.py --check           in the launcher, after a success that used no worker; --has-slots if ranks may run there
  remote_start.py --listen          in a worker: passes the launcher's commands to ranks.sh

Those scripts may be in a container. A call to or from them is a directory of named pipes in the sandbox,
whose name is sent through one more pipe. Both sides open the call's pipes in the order of PIPES.

For each command the launcher draws a random token, which it keeps in memory. It writes
the hash of the token, the worker's name and the command to its sandbox, and sends the
worker the token and the command. The worker asks the launcher's Thermos observer for that
hash, and runs the command once. Anyone can read a sandbox, but only its task can write it.
"""

from __future__ import annotations

import hashlib
import ipaddress
import json
import os
import secrets
import selectors
import shlex
import shutil
import signal
import socket
import struct
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath
from typing import BinaryIO, NoReturn

SANDBOX = Path(os.environ["SUBSTORM_SANDBOX"])
MPI_DIR = SANDBOX / ".mpi"
PIPES = ("request", "out", "err", "exit")
HOST_FILE_VARIABLES = ("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE")

# These empty files say what the launcher has done. launch.sh makes the first too.
MPIRUN_CALLED = MPI_DIR / "mpirun-called"
WORKER_USED = MPI_DIR / "worker-used"
MPIRUN_NAMES = (b"mpirun", b"mpiexec", b"orterun", b"prterun", b"oshrun")
# No restart policy runs a job again after this exit code.
PERMANENT_FAILURE = 210

# A worker may be running its init containers long after it is placed.
START_SECONDS = 3600
# An observer learns of a task some seconds late.
REFUSAL_SECONDS = 60
MAX_REQUEST = 1 << 20

# A reply is a series of frames: a kind, a length, and that many bytes.
HEADER = struct.Struct("!cI")
ACCEPTED, REFUSED, STDOUT, STDERR, EXIT = b"A", b"R", b"1", b"2", b"X"


class CallError(Exception):
    """Ends a call as ssh would, with this message and code 255."""


def digest(worker: str, token: str, directory: str, command: str) -> str:
    return hashlib.sha256(json.dumps([worker, token, directory, command]).encode()).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def make_pipe(path: Path) -> None:
    with suppress(FileExistsError):
        os.mkfifo(path, 0o600)


# The launcher


def relay(own: list[str]) -> None:
    write_variables({*os.environ, *own})
    configure_intel_mpi()
    if (MPI_DIR / "workers").read_text():
        threading.Thread(target=watch_for_mpirun, daemon=True).start()
    # The launcher's other processes start once this pipe is there.
    calls = MPI_DIR / "calls"
    make_pipe(calls)
    try:
        with open(os.open(calls, os.O_RDWR)) as names:
            for name in names:
                threading.Thread(target=answer, args=(MPI_DIR / name.strip(),), daemon=True).start()
    finally:
        calls.unlink()


def write_variables(taken: set[str]) -> None:
    """Writes the settings that only the agent can work out, as files from which the other processes read their variables."""
    settings = {"HYDRA_CONFIG_FILE": str(MPI_DIR / "hydra.conf"), **open_mpi_settings(taken)}
    settings = {name: value for name, value in settings.items() if name not in os.environ}
    for name in HOST_FILE_VARIABLES:
        if os.environ.get(name, "").startswith(f"{MPI_DIR.name}/hostfile"):
            settings[name] = str(SANDBOX / os.environ[name])
    (MPI_DIR / "env").mkdir(exist_ok=True)
    for name, value in settings.items():
        (MPI_DIR / "env" / name).write_bytes(os.fsencode(value))


def configure_intel_mpi() -> None:
    """Does for Intel MPI what launch.sh does for MPICH. It reads this file in HOME, which is the sandbox."""
    identity = [name for name in os.environ if name.startswith(("FC_", "PORT_"))]
    identity += ["SUBSTORM_HOST", "SUBSTORM_SANDBOX", "SUBSTORM_PROCESS_ID", "K_MPI_JOB_ROLE", "HOME", "PWD", "CUDA_VISIBLE_DEVICES"]
    with suppress(FileExistsError), open(SANDBOX / ".mpiexec.conf", "x") as file:
        file.write(f"-localhost {os.environ['SUBSTORM_HOST']} -genvexcl {','.join(identity)}\n")


def open_mpi_settings(taken: set[str]) -> dict[str, str]:
    settings = {
        # Only the launcher may start a daemon, and the daemon must stay in its worker's process group.
        "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
        "OMPI_MCA_orte_leave_session_attached": "1",
        # The workers' names are made up.
        "OMPI_MCA_if_base_do_not_resolve": "1",
        # Aurora gives a share of the cores, not particular ones. Every worker would pick the first.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        # A daemon of Open MPI 5 that forks on another thread can miss the end of a quick rank, and then waits for ever.
        "PRTE_MCA_odls_base_max_threads": "0",
        # A rootless container engine shows its user as root.
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    if is_loopback(os.environ["SUBSTORM_HOST"]):
        for layer in ("btl", "oob"):
            if f"OMPI_MCA_{layer}_tcp_if_exclude" not in taken:
                settings[f"OMPI_MCA_{layer}_tcp_if_include"] = "127.0.0.0/8"
    return settings


def watch_for_mpirun() -> None:
    """Notes an mpirun that does not pass through launch.sh, such as one called by its full path. Only Linux shows it."""
    pause = 0.02
    while not MPIRUN_CALLED.exists() and not WORKER_USED.exists():
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if launches_ranks(process) and is_in_this_task(process):
                    MPIRUN_CALLED.touch()
        time.sleep(pause)
        pause = min(1.02 * pause, 2)


def launches_ranks(process: Path) -> bool:
    """Tells mpirun from other programs, and from `mpirun --version`, by the same rule as launch.sh."""
    if not (process / "comm").read_bytes().startswith(MPIRUN_NAMES):
        return False
    words = (process / "cmdline").read_bytes().split(b"\0")[:-1]
    # Where mpirun is a script, its interpreter comes first.
    while words and not os.path.basename(words[0]).startswith(MPIRUN_NAMES):
        del words[0]
    return len(words) > 1 and words[1].lstrip(b"-") not in (b"V", b"version", b"h", b"help", b"info")


def is_in_this_task(process: Path) -> bool:
    """A process may have cleared its variables or left the sandbox, so its ancestors count too."""
    mark = os.fsencode(f"SUBSTORM_SANDBOX={SANDBOX}")
    while process.name != "0":
        with suppress(PermissionError):
            if (process / "cwd").samefile(SANDBOX) or mark in (process / "environ").read_bytes().split(b"\0"):
                return True
        parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
        process = process.with_name(parent.decode())
    return False


def check(has_slots: bool) -> None:
    """Says what it means that the launcher has succeeded without a worker."""
    if not MPIRUN_CALLED.exists():
        print("substorm: warning: no rank ran in a worker, and the launcher was not seen to call mpirun", file=sys.stderr)
    elif has_slots:
        print("substorm: warning: no rank ran in a worker: mpirun ran them all in the launcher", file=sys.stderr)
    else:
        print(
            "substorm: no rank ran in a worker: mpirun ran them all in the launcher. Look for a --host or --hostfile of its own "
            f"and for cleared variables. Any mpirun must take its hosts from {MPI_DIR.name}/hostfile, and call substorm-rsh in place of ssh.",
            file=sys.stderr,
        )
        sys.exit(PERMANENT_FAILURE)


def answer(pipes: Path) -> None:
    """Serves one call of rsh.sh, whose caller may have been killed."""
    with suppress(OSError), ExitStack() as stack:
        try:
            sandbox, directory, *arguments = map(os.fsdecode, (pipes / "request").read_bytes().split(b"\0")[:-1])
            out, err, code = (stack.enter_context(open(pipes / name, "wb")) for name in PIPES[1:])
        finally:
            shutil.rmtree(pipes)
        try:
            code.write(call(directory_within(sandbox, directory), arguments, out, err) + b"\n")
        except CallError as error:
            tell(err, str(error))
            code.write(b"255\n")


def directory_within(sandbox: str, directory: str) -> str:
    """Returns a directory relative to the sandbox, or "" if it is elsewhere."""
    try:
        return str(PurePath(directory).relative_to(sandbox))
    except ValueError:
        return ""


def tell(err: BinaryIO, message: str) -> None:
    err.write(os.fsencode(f"substorm-rsh: {message}\n"))
    err.flush()


def call(directory: str, arguments: list[str], out: BinaryIO, err: BinaryIO) -> bytes:
    """Runs a command in a worker, and returns its exit code."""
    workers = {name: (host, int(port)) for name, host, port in map(str.split, (MPI_DIR / "workers").read_text().splitlines())}
    # Options for ssh may come before the name.
    at = next((i for i, word in enumerate(arguments) if word in workers), None)
    if at is None:
        raise CallError(f"{' '.join(arguments[:3])}: names no worker of this job; they are in {MPI_DIR / 'hostfile'}")
    # As with ssh, the words carry their own quoting.
    worker, command = arguments[at], " ".join(arguments[at + 1 :])
    if "--prtemca" in arguments:
        hosts = [os.environ["SUBSTORM_HOST"], *(host for host, _ in workers.values())]
        command = adapt_open_mpi_5(command, worker, shares_host=hosts.count(workers[worker][0]) > 1)
    request = [secrets.token_hex(32), directory, command]

    proof = MPI_DIR / "requests" / digest(worker, *request)
    proof.parent.mkdir(mode=0o755, exist_ok=True)
    proof.write_text(proof.name)
    try:
        reply = deliver(worker, workers[worker], json.dumps(request).encode() + b"\n", err)
    finally:
        proof.unlink()
    WORKER_USED.touch()
    with reply:
        while True:
            kind, data = read_frame(reply)
            if kind == EXIT:
                return data
            if kind not in (STDOUT, STDERR):
                raise CallError(f"lost the connection to {worker}")
            stream = out if kind == STDOUT else err
            stream.write(data)
            stream.flush()


def adapt_open_mpi_5(command: str, worker: str, shares_host: bool) -> str:
    """Changes the command that starts a daemon of Open MPI 5 in two ways for which it has no setting."""
    # A daemon that detached itself would lose its output and its scratch directory.
    command = command.replace(" --daemonize ", " ", 1)
    if not shares_host:
        return command
    # Ranks hang in MPI_Init if two daemons report one host name. Only a daemon that believes itself under Slurm takes another.
    command = command.replace(' --prtemca ess "env" ', ' --prtemca ess "slurm,env" ', 1)
    return f"export SLURM_JOBID=0 SLURM_NODEID=0 SLURMD_NODENAME={shlex.quote(worker)}; {command}"


def deliver(worker: str, address: tuple[str, int], request: bytes, err: BinaryIO) -> BinaryIO:
    """Sends a request until the worker accepts it. A worker runs a repeated request only once."""
    began = time.monotonic()
    deadline, pause, announced = began + START_SECONDS, 0.05, False
    while True:
        try:
            with socket.create_connection(address, timeout=REFUSAL_SECONDS) as connection:
                connection.sendall(request)
                reply = connection.makefile("rb")
                kind, data = read_frame(reply)
                if kind == ACCEPTED:
                    connection.settimeout(None)
                    return reply
                reply.close()
            reason, deadline = data.decode(errors="replace") or "it hung up", min(deadline, time.monotonic() + REFUSAL_SECONDS)
        except OSError as error:
            reason = str(error)
        trouble = f"{worker} at {address[0]}:{address[1]}: {reason}"
        if time.monotonic() > deadline:
            raise CallError(f"cannot start a command in {trouble}")
        if not announced and time.monotonic() > began + 15:
            tell(err, f"waiting for {trouble}")
            announced = True
        time.sleep(pause)
        pause = min(2 * pause, 1)


def read_frame(reply: BinaryIO) -> tuple[bytes, bytes]:
    try:
        kind, length = HEADER.unpack(reply.read(HEADER.size))
        return kind, reply.read(min(length, MAX_REQUEST))
    except (OSError, struct.error):
        return b"", b""


# A worker


class Worker:
    def __init__(self) -> None:
        self.name = os.environ["FC_POD_NAME"]
        self.launcher = (MPI_DIR / "launcher").read_text().strip()
        self.used: set[str] = set()
        self.lock = threading.Lock()

    def handle(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as lines:
            try:
                connection.settimeout(REFUSAL_SECONDS)
                token, directory, command = map(str, json.loads(lines.readline(MAX_REQUEST)))
                refusal = self.refusal(digest(self.name, token, directory, command))
                if refusal:
                    send_frame(connection, REFUSED, refusal.encode())
                    return
                connection.settimeout(None)
                send_frame(connection, ACCEPTED, b"")
                run(connection, directory, command)
            except (OSError, ValueError, TypeError, RecursionError):
                pass  # Anyone may connect, and say anything or leave.

    def refusal(self, proof: str) -> str:
        """Returns why the request with this hash may not run, or "" the one time that it may."""
        import http.client  # These take longer to load than all else, and only a worker needs them.
        import urllib.request

        url = f"{self.launcher}/{MPI_DIR.name}/requests/{proof}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as answer:
                published = answer.read(len(proof) + 1)
        except (OSError, http.client.HTTPException) as error:
            return f"the launcher's observer does not confirm the command: {url}: {error}"
        if published != proof.encode():
            return f"the launcher's observer does not confirm the command: {url} holds something else"
        with self.lock:
            if proof in self.used:
                return "the command has already run"
            self.used.add(proof)
        return ""


def send_frame(connection: socket.socket, kind: bytes, data: bytes) -> None:
    connection.sendall(HEADER.pack(kind, len(data)) + data)


def run(connection: socket.socket, directory: str, command: str) -> None:
    """Has ranks.sh run a command, and sends on what comes of it."""
    if directory and (SANDBOX / directory).is_dir():
        command = f"cd {shlex.quote(str(SANDBOX / directory))} || exit 255\n{command}"
    with ExitStack() as stack:
        with tempfile.TemporaryDirectory(prefix="call.", dir=MPI_DIR) as name:
            pipes = Path(name)
            for pipe in PIPES:
                make_pipe(pipes / pipe)
            (MPI_DIR / "commands").write_text(pipes.name + "\n")
            (pipes / "request").write_bytes(os.fsencode(command))
            out, err, code = (stack.enter_context(open(pipes / pipe, "rb")) for pipe in PIPES[1:])
        # Unlike kqueue, select sees the end of a named pipe on macOS.
        selector = stack.enter_context(selectors.SelectSelector() if sys.platform == "darwin" else selectors.DefaultSelector())
        selector.register(out, selectors.EVENT_READ, STDOUT)
        selector.register(err, selectors.EVENT_READ, STDERR)
        while selector.get_map():
            for key, _ in selector.select():
                data = os.read(key.fd, 1 << 16)
                if data:
                    send_frame(connection, key.data, data)
                else:
                    selector.unregister(key.fileobj)
        send_frame(connection, EXIT, code.readline().strip() or b"255")


def listen(host: str, port: int) -> socket.socket:
    """Binds loopback if that is the agent's address. A name may resolve otherwise here than elsewhere, so else it binds all."""
    address = host if is_loopback(host) else ""
    try:
        listener = socket.socket(socket.AF_INET6 if ":" in address or not address else socket.AF_INET)
    except OSError:
        listener = socket.socket()
    if listener.family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address, port))
        listener.listen()
    except OSError as error:
        sys.exit(f"substorm-rsh: cannot listen on the worker's port {port}: {error.strerror}")
    return listener


def serve() -> NoReturn:
    make_pipe(MPI_DIR / "commands")
    worker, listener = Worker(), listen(os.environ["SUBSTORM_HOST"], int(os.environ["PORT_MPI_PORT"]))
    while True:
        try:
            threading.Thread(target=worker.handle, args=(listener.accept()[0],), daemon=True).start()
        except (OSError, RuntimeError):
            time.sleep(0.1)  # Too many connections must not end the job.


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.argv[1] == "--relay":
        relay(sys.argv[2:])
    elif sys.argv[1] == "--check":
        check("--has-slots" in sys.argv)
    else:
        serve()

"""A hospital's DICOM systems: Debian's Orthanc and DCMTK, each with a configuration and ports of its own.

Orthanc 1.10 and dcmqrscp have no setting for the address that they listen on, so they take every interface.
Each is set to answer only callers on this computer.
"""

import io
import json
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager

import httpx2
import pydicom

from app.clinic.cases.receiver import Sender, server_tls, start_receiver
from app.clinic.links.dicom.peer import PEER
from tests.support.environment import program, require
from tests.support.links import (
    Server,
    authority,
    authority_pem,
    free_port,
    wait_until_listening,
    write_certificate,
)

_PROMPTLY = ("env", "TCP_NODELAY=1")  # or DCMTK waits 40 ms within each message


def dcmtk_program(name):
    # pynetdicom installs programs of the same names beside the tests' Python.
    return program("dcmdump").replace("dcmdump", name)


def dcmtk(name, port, *words, sender="TPS", called="FOREDOSE"):
    """Run one of DCMTK's clients against a port on loopback."""
    command = [dcmtk_program(name), "-aet", sender, "-aec", called, "127.0.0.1", str(port), *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def changed(data, **attributes):
    """A DICOM file with other values."""
    dataset, written = pydicom.dcmread(io.BytesIO(data)), io.BytesIO()
    dataset.update(attributes)
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.save_as(written)
    return written.getvalue()


def uid_of(data):
    return pydicom.dcmread(io.BytesIO(data)).SOPInstanceUID


def client_identity():
    """The settings by which a link presents a certificate of the hospital's authority."""
    issued = authority().issue_cert("foredose.hospital.test")
    return {
        "client_certificate": issued.cert_chain_pems[0].bytes().decode(),
        "client_key": issued.private_key_pem.bytes().decode(),
    }


class _Peer(Server):
    kind = PEER

    def __init__(self, folder, ae_title):
        self.folder, self.port, self.receiver_port = folder, free_port(), free_port()
        self.settings = {"name": "PACS", "host": "127.0.0.1", "port": self.port, "ae_title": ae_title}
        self.settings |= {"reports": "on_request", "structure_sets": True, "use_tls": False}
        self.tls = None

    @contextmanager
    def receiver(self, clinic):
        """Foredose's receiver, where this peer sends what a C-MOVE asks for."""
        senders, address = [Sender.parse(self.settings["ae_title"])], ("127.0.0.1", self.receiver_port)
        server = start_receiver(clinic, senders, "FOREDOSE", address, self.tls)
        try:
            yield
        finally:
            server.ae.shutdown()


class Orthanc(_Peer):
    """It answers only FOREDOSE at 127.0.0.1, over TLS with a client certificate, in both directions."""

    def __init__(self, folder):
        super().__init__(folder, "ORTHANC")
        executable = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
        require(executable, "Debian's orthanc")
        certificate, key = write_certificate(folder)
        (folder / "ca.pem").write_text(authority_pem())
        self.settings |= {"use_tls": True, "ca_certificates": authority_pem(), **client_identity()}
        self.tls, self.http_port = server_tls(certificate, key, folder / "ca.pem"), free_port()
        foredose = {"AET": "FOREDOSE", "Host": "127.0.0.1", "Port": self.receiver_port, "UseDicomTls": True}
        configuration = {
            **{"StorageDirectory": str(folder), "IndexDirectory": str(folder), "SyncStorageArea": False},
            **{"HttpPort": self.http_port, "RemoteAccessAllowed": False, "HttpThreadsCount": 2},
            **{"DicomAet": "ORTHANC", "DicomPort": self.port, "DicomModalities": {"foredose": foredose}},
            **{"DicomCheckCalledAet": True, "DicomCheckModalityHost": True, "DefaultEncoding": "Utf8"},
            **{"DicomAlwaysAllowEcho": False, "DicomAlwaysAllowStore": False, "DicomTlsEnabled": True},
            **{"DicomTlsCertificate": str(certificate), "DicomTlsPrivateKey": str(key)},
            "DicomTlsTrustedCertificates": str(folder / "ca.pem"),
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration))
        self.command = [*_PROMPTLY, executable, str(folder / "orthanc.json")]
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{self.http_port}", trust_env=False, timeout=60)

    def start(self):
        super().start()
        wait_until_listening(self.process, self.http_port)

    def reset(self):
        for patient in self.http.get("/patients").json():
            self.http.delete(f"/patients/{patient}").raise_for_status()

    def load(self, *files):
        """Give it DICOM files, as bytes or paths."""
        for file in files:
            content = file if isinstance(file, bytes) else file.read_bytes()
            self.http.post("/instances", content=content).raise_for_status()

    def files(self, **matching):
        """The files that it holds with these attributes, such as Modality="DOC"."""
        found = self.http.post("/tools/find", json={"Level": "Instance", "Query": matching}).json()
        return [self.http.get(f"/instances/{each}/file").content for each in found]

    def reports(self):
        """Its Encapsulated PDF objects, as data sets."""
        return [pydicom.dcmread(io.BytesIO(each)) for each in self.files(Modality="DOC")]


class Dcmqrscp(_Peer):
    """DCMTK's archive, without TLS. Its answers to a query have no labels and no references."""

    def __init__(self, folder):
        super().__init__(folder, "DCMQR")
        lines = [
            *(f"NetworkTCPPort = {self.port}", "MaxPDUSize = 131072", "MaxAssociations = 8"),
            *("HostTable BEGIN", f"foredose = (FOREDOSE, localhost, {self.receiver_port})", "HostTable END"),
            *("VendorTable BEGIN", "VendorTable END"),
            *("AETable BEGIN", f"DCMQR {folder} RW (20, 64mb) foredose", "AETable END"),
        ]
        (folder / "dcmqrscp.cfg").write_text("\n".join(lines) + "\n")
        self.command = [*_PROMPTLY, dcmtk_program("dcmqrscp"), "--config", str(folder / "dcmqrscp.cfg")]

    def load(self, *files):
        paths = [self.folder / f"upload-{number}" for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        stored = dcmtk("storescu", self.port, "-R", *paths, sender="FOREDOSE", called="DCMQR")
        assert stored.returncode == 0, stored.stderr


@contextmanager
def storescp(folder, port, *options):
    """DCMTK's storage server on loopback. It can't choose an address, so it is handed each connection."""
    command, started = [dcmtk_program("storescp"), "--inetd", "-od", folder, *options], []

    class Handing(socketserver.TCPServer):
        allow_reuse_address = True

        def process_request(self, connection, _):
            with connection:
                started.append(subprocess.Popen(command, stdin=connection, stdout=subprocess.DEVNULL))

    with Handing(("127.0.0.1", port), None) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            for process in started:
                process.kill()
                process.wait()


def retrieve_in_chromium(page, patient_id):
    """Find a patient who has one plan, and retrieve it. The tab is then on the new case's page."""
    page.goto("/retrieval")
    page.get_by_label("Patient ID").fill(patient_id)
    page.get_by_role("button", name="Find").click()
    page.get_by_role("button", name="Retrieve").click()
    page.wait_for_url("**/cases/*")

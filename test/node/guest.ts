/** An emulated machine with containerd and a kubelet. On the host they would change its cgroups, sysctls and firewall. */
import { once } from 'node:events';
import { copyFileSync, cpSync, existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as sandbox from '../../tools/sandbox/index.ts';
import { fromConda, fromDebian, type Package } from '../../tools/sandbox/packages.ts';
import { succeed } from '../support/commands.ts';
import { debian, provide, unpacked } from '../support/programs.ts';

export const NODE = 'guest';
/** The `kubernetes` Service, which the API server's certificate names. Nothing else can be reached from the guest. */
const API_SERVER = '10.0.0.1:443';

const SYSTEM: Package = {
  name: 'guest-1',
  description: 'a kernel and containerd from Debian, and the kubelet from conda-forge',
  installer: 'micromamba',
  binDirectories: [],
  cure: 'install micromamba',
  unpack: async (root, scratch) => {
    const programs = ['containerd', 'containernetworking-plugins', 'dnsmasq-base', 'busybox-static', 'mount'];
    await fromDebian(['linux-image-cloud-amd64', ...programs], 'all')(root, scratch);
    await fromConda('kubernetes-node=1.34')(join(scratch, 'kubernetes'), scratch);
    copyFileSync(join(scratch, 'kubernetes/bin/kubelet'), join(root, 'usr/bin/kubelet'));
  },
};

/** The first disk is the system, and the second has the files of `guest/`. */
async function disksFor(cluster: sandbox.Cluster, system: string, directory: string) {
  const [disk, files] = [join(directory, 'system.ext4'), join(directory, 'files')];
  await provide('mke2fs', debian('mke2fs', 'e2fsprogs'));
  await succeed('mke2fs', ['-q', '-t', 'ext4', '-O', '^has_journal', '-d', system, disk, '16G']);
  cpSync(join(import.meta.dirname, 'guest'), files, { recursive: true });
  const kubeconfig = JSON.parse(readFileSync(cluster.kubeconfigFor('control-plane'), 'utf8'));
  kubeconfig.clusters[0].cluster = { server: `https://${API_SERVER}`, 'certificate-authority': 'ca.crt' };
  writeFileSync(join(files, 'kubeconfig'), JSON.stringify(kubeconfig));
  copyFileSync(join(cluster.directory, 'apiserver.crt'), join(files, 'ca.crt'));
  await succeed('tar', ['-cf', `${files}.tar`, 'files'], { cwd: directory });
  return [disk, `${files}.tar`];
}

/** Runs one command at a time in the shell on the guest's second serial port, and gives its output. */
async function shellAt(path: string) {
  const socket = connect(path).on('error', () => undefined);
  await once(socket, 'connect');
  const lines = createInterface({ input: socket })[Symbol.asyncIterator]();
  const send = async (command: string) => {
    socket.write(`(${command}) </dev/null 2>&1; printf '\\nexited %d\\n' $?\n`);
    for (let output = ''; ;) {
      const { value: line = 'exited with the guest' } = await lines.next();
      if (line === 'exited 0') return output.trim();
      if (line.startsWith('exited ')) throw new Error(`In the guest, ${command} ${line}:\n${output}`);
      output += `${line}\n`;
    }
  };
  let last: Promise<unknown> = Promise.resolve();
  return (command: string) => (last = last.catch(() => undefined).then(() => send(command))) as Promise<string>;
}

export async function startGuest(cluster: sandbox.Cluster, directory: string, images: string) {
  const [system, qemu] = [await unpacked(SYSTEM), await unpacked(debian('qemu-system-x86_64', 'qemu-system-x86'))];
  const disks = [...(await disksFor(cluster, system, directory)), images];
  const boot = join(system, 'boot');
  const kernel = readdirSync(boot).find((name) => name.startsWith('vmlinuz'))!;
  const prepare = ['mkdir /dev', 'mount -t devtmpfs dev /dev', 'tar -xf /dev/nvme0n2'];
  const init = `${prepare.map((step) => `busybox ${step}; `).join('')}exec busybox sh /files/init.sh`;
  const relay = `${join(system, 'bin/busybox')} nc ${new URL(cluster.server).host.replace(':', ' ')}`;
  const serial = join(directory, 'shell');
  const command = [
    join(qemu, 'launcher/qemu-system-x86_64'),
    ...['seabios', 'qemu'].flatMap((name) => ['-L', join(qemu, 'usr/share', name)]),
    ...'-nodefaults -no-reboot -display none -machine q35 -accel tcg -cpu Nehalem -smp 2 -m 3G'.split(' '),
    ...['-kernel', join(boot, kernel)],
    ...[
      '-append',
      `root=/dev/nvme0n1 rw quiet console=ttyS0 panic=-1 mitigations=off init=/bin/busybox -- sh -c "${init}"`,
    ],
    ...['-serial', 'stdio', '-serial', `unix:${serial},server=on,wait=off`],
    ...['-device', 'nvme,serial=disks', '-device', 'virtio-rng-pci'],
    ...disks.flatMap((file, index) => [
      ...['-drive', `file=${file},if=none,format=raw,cache=unsafe,id=disk${index}`],
      ...['-device', `nvme-ns,drive=disk${index},nsid=${index + 1}`],
    ]),
    ...['-netdev', `user,id=net,restrict=on,net=10.0.0.0/16,guestfwd=tcp:${API_SERVER}-cmd:${relay}`],
    ...['-device', 'virtio-net-pci,netdev=net,romfile='],
  ];
  const modules = join(qemu, 'usr/lib/x86_64-linux-gnu/qemu');
  const guest = sandbox.startChild('qemu', command, { ...process.env, QEMU_MODULE_DIR: modules });
  const hasBooted = () => existsSync(serial) && guest.logs.some((line) => line.includes('The guest is up'));
  await sandbox.waitFor('the guest', hasBooted, { guard: guest.assertRunning, timeoutMs: 900_000 });
  return { run: await shellAt(serial), stop: guest.kill };
}

/** The images that the guest runs, built with no container engine and nothing pulled. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { DEFAULT_SETTINGS } from '../../src/providers/placeholders/settings.ts';
import { NATS, fromConda, fromDebian, type Package } from '../../tools/sandbox/packages.ts';
import { PACKAGE_ROOT } from '../../tools/sandbox/paths.ts';
import { succeed } from '../support/commands.ts';
import { debian, unpacked } from '../support/programs.ts';

export const RELEASE = '5151c54';
/** The names are those that the Dockerfile, the chart and the workers use. Only usher's own have the real content. */
export const IMAGES = {
  current: 'kueue-usher:current',
  released: `kueue-usher:${RELEASE}`,
  base: 'node:24-alpine',
  nats: 'nats:2.14',
  pause: DEFAULT_SETTINGS.placeholderImage,
};

const CERTIFICATES = '/etc/ssl/certs/ca-certificates.crt';

/** Stands in for the Dockerfile's base image. */
const BASE: Package = {
  name: 'base-image-1',
  description: 'Node 24 from conda-forge, with glibc and a shell from Debian',
  installer: 'micromamba',
  binDirectories: [],
  cure: 'install micromamba',
  unpack: async (root, scratch) => {
    await fromDebian(['busybox-static', 'dash', 'findutils'], 'all')(root, scratch);
    await fromConda('nodejs=24')(join(root, 'usr/local'), scratch);
    const trim = `cd usr/local && rm -r include share conda-meta && find lib -name '*.a' -delete && cd ../..
      rm -r usr/share && mkdir -m 1777 tmp && ln -s /bin/busybox usr/bin/env
      for name in sleep ln rm chmod; do ln -s busybox bin/$name; done`;
    await succeed('sh', ['-ec', trim], { cwd: root });
  },
};

/** buildah starts itself again with no environment, so it finds its libraries through a loader cache that only it sees. */
async function buildahIn(directory: string) {
  const [root, cache] = [await unpacked(debian('buildah')), join(directory, 'ld.so.cache')];
  await succeed('/sbin/ldconfig', ['-X', '-i', '-C', cache, join(root, 'usr/lib/x86_64-linux-gnu')]);
  const wrapper = ['--mount', 'sh', '-ec', 'mount --bind "$0" /etc/ld.so.cache; exec "$@"', cache];
  const storage = ['--root', join(directory, 'storage'), '--runroot', join(directory, 'run'), '--storage-driver=vfs'];
  const command = [...wrapper, join(root, 'usr/bin/buildah'), ...storage];
  return async (...args: string[]) => (await succeed('unshare', [...command, ...args])).trim();
}

export async function buildImages(directory: string) {
  if (process.getuid?.() !== 0) throw new Error('Building an image with no container engine needs root; use sudo.');
  const [buildah, base, nats] = [await buildahIn(directory), await unpacked(BASE), await unpacked(NATS)];
  const policy = `--signature-policy=${join(import.meta.dirname, 'policy.json')}`;

  async function assemble(name: string, files: Record<string, string>, ...settings: string[]) {
    const container = await buildah('from', policy, 'scratch');
    for (const [to, from] of Object.entries(files)) await buildah('add', container, from, to);
    await buildah('config', '--env=PATH=/usr/local/bin:/usr/bin:/bin', ...settings, container);
    await buildah('commit', policy, '--rm', '--quiet', container, name);
  }
  const build = (name: string, context: string) =>
    buildah('bud', policy, '--isolation=chroot', '--pull-never', '-f', 'deploy/Dockerfile', '-t', name, context);

  // The build reaches npm's registry through whatever this machine trusts.
  await assemble(IMAGES.base, { '/': base, [CERTIFICATES]: CERTIFICATES }, `--env=npm_config_cafile=${CERTIFICATES}`);
  await assemble(IMAGES.pause, { '/bin/sleep': join(base, 'bin/busybox') }, '--entrypoint=["/bin/sleep","infinity"]');
  const natsFiles = { '/nats-server': join(nats, 'usr/sbin/nats-server') };
  const libraries = { '/lib': join(base, 'lib'), '/lib64': join(base, 'lib64') };
  await assemble(IMAGES.nats, { ...natsFiles, ...libraries }, '--entrypoint=["/nats-server"]');

  const release = join(directory, RELEASE);
  mkdirSync(release);
  await succeed('sh', ['-ec', `git archive ${RELEASE} | tar -xC "$0"`, release]);
  await Promise.all([build(IMAGES.current, PACKAGE_ROOT), build(IMAGES.released, release)]);

  // One archive holds a shared layer once, and the guest is slow to read it.
  const [layout, archive] = [join(directory, 'images'), join(directory, 'images.tar')];
  for (const name of [IMAGES.current, IMAGES.released, IMAGES.nats, IMAGES.pause]) {
    const fullName = name.includes('/') ? name : `docker.io/library/${name}`;
    await buildah('push', policy, '--quiet', '--disable-compression', name, `oci:${layout}:${fullName}`);
  }
  await succeed('tar', ['-cf', archive, 'oci-layout', 'index.json', 'blobs'], { cwd: layout });
  return { archive, releasedChart: join(release, 'deploy/chart') };
}

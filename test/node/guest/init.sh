# The guest's first process. If it fails, QEMU exits with the end of this output.
trap 'busybox poweroff -f' EXIT
set -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox
busybox mkdir -p /busybox /proc /sys /run /tmp /var/log /etc/cni/net.d /dev/pts /dev/shm /gpus /hosts
busybox mount -t proc proc /proc
busybox --install -s /busybox
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /run
mount --make-rshared /
ln -sfn /run /var/run
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
echo 'root:x:0:' >/etc/group
touch /etc/resolv.conf /etc/hosts
hostname guest
for name in virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net rng-core virtio-rng overlay veth; do
  find /lib/modules -name "$name.ko" -exec busybox insmod {} \;
done

# Pods have addresses in QEMU's own network, and the guest answers ARP for them, so nothing needs NAT.
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/16 dev eth0
ip route add default via 10.0.2.2
sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.eth0.proxy_arp=1
cp /files/cni.conflist /etc/cni/net.d
dnsmasq --no-resolv --no-negcache --user=root --group=root --local=/#/ --hostsdir=/hosts

containerd --config /files/containerd.toml >/var/log/containerd 2>&1 &
until ctr version >/dev/null 2>&1; do sleep 1; done
ctr --namespace k8s.io images import /dev/nvme0n3
echo healthy >/gpus/state
kubelet --config /files/kubelet.yaml --kubeconfig /files/kubeconfig >/var/log/kubelet 2>&1 &

exec 3<>/dev/ttyS1
stty raw -echo <&3
echo 'The guest is up'
exec sh -c 'while IFS= read -r line; do eval "$line"; done' <&3 >&3 2>&3

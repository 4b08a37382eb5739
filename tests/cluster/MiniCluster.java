import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.hdfs.server.namenode.ha.HATestUtil;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS with two name nodes, and YARN. Writes their settings to a directory on the class path, YARN's last. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setContextClassLoader(MiniCluster.class.getClassLoader()); // loads NioLocalFs
        Configuration conf = new YarnConfiguration();
        for (String setting : new String[] {
            "dfs.replication=1",
            "yarn.resourcemanager.hostname=localhost",
            "yarn.nodemanager.hostname=localhost",
            "yarn.minicluster.control-resource-monitoring=true", // otherwise the mini cluster enforces no memory limit
            "yarn.nodemanager.pmem-check-enabled=true",
            "yarn.nodemanager.vmem-check-enabled=false", // as on EMR, Dataproc and Cloudera
            "yarn.minicluster.yarn.nodemanager.resource.memory-mb=16384",
            "yarn.scheduler.minimum-allocation-mb=128",
            "yarn.nodemanager.disk-health-checker.enable=false",
            // One check still runs at start-up. By default it rejects a disk that is 90% full, whatever its size.
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100",
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=200",
            "yarn.scheduler.capacity.root.queues=default",
            "yarn.scheduler.capacity.root.default.capacity=100",
            "yarn.scheduler.capacity.maximum-am-resource-percent=1",
        }) {
            conf.set(setting.split("=")[0], setting.split("=")[1]);
        }
        MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf).nnTopology(MiniDFSNNTopology.simpleHATopology()).build();
        hdfs.transitionToActive(1); // so that a client tries the standby first
        HATestUtil.setFailoverConfigurations(hdfs, conf, "minidfs-ns");
        for (int node = 0; node < 2; node++) {
            String address = "127.0.0.1:" + hdfs.getNameNode(node).getHttpAddress().getPort();
            conf.set("dfs.namenode.http-address.minidfs-ns.nn" + (node + 1), address);
        }
        writeSettings(conf, new File(arguments[0], "hdfs-site.xml"), "dfs.");
        writeSettings(conf, new File(arguments[0], "core-site.xml"), "fs.defaultFS");

        NioLocalFs.registerFileSystem(arguments[0]);
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(conf);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60_000);
        writeSettings(yarn.getConfig(), new File(arguments[0], "yarn-site.xml"), "yarn.resourcemanager.");
        Thread.sleep(Long.MAX_VALUE);
    }

    /** Without its native library Hadoop runs chmod for each unpacked file, which takes minutes for our archive. */
    public static class NioLocalFs extends DelegateToFileSystem {
        public NioLocalFs(URI uri, Configuration conf) throws Exception {
            super(uri, new RawLocalFileSystem() {
                @Override
                public void setPermission(Path path, FsPermission permission) throws IOException {
                    var modes = PosixFilePermissions.fromString(permission.toString());
                    Files.setPosixFilePermissions(pathToFile(path).toPath(), modes);
                }
            }, conf, "file", false);
        }

        static void registerFileSystem(String confDirectory) throws Exception {
            Configuration conf = new Configuration(false);
            conf.set("fs.AbstractFileSystem.file.impl", NioLocalFs.class.getName());
            writeSettings(conf, new File(confDirectory, "nio-local-fs.xml"), "fs.");
            Configuration.addDefaultResource("nio-local-fs.xml");
        }
    }

    static void writeSettings(Configuration conf, File file, String prefix) throws Exception {
        Configuration subset = new Configuration(false);
        conf.getPropsWithPrefix(prefix).forEach((name, value) -> subset.set(prefix + name, value));
        File partial = new File(file + ".partial");
        try (FileOutputStream output = new FileOutputStream(partial)) {
            subset.writeXml(output);
        }
        partial.renameTo(file);
    }
}

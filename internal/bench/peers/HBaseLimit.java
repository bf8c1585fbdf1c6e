import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.util.Bytes;

/** HBaseLimit ROWS BATCH THREADS: batched puts of ready-made 13-column rows, and no other work. A NULL is no cell. */
public class HBaseLimit {
  static final String NAMESPACE = "bench_hbase";
  static final byte[] FAMILY = Bytes.toBytes("info");

  static Connection connect() throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.zookeeper.quorum", "127.0.0.1:" + (Integer.getInteger("port") + 4));
    return ConnectionFactory.createConnection(conf);
  }

  public static void main(String[] args) throws Exception {
    int total = Integer.parseInt(args[0]), batch = Integer.parseInt(args[1]), threads = Integer.parseInt(args[2]);
    byte[][] columns = Bytes.toByteArrays("id login_name nick_name real_name phone_num email user_level birthday gender create_time status".split(" "));
    byte[][] values = Bytes.toByteArrays(new String[] {
      "", "uc4ca4238a0", "学员1234", "钱某某", "10000001234", "u1234@example.com", "2", "1985-01-02", "F", "2022-02-21 08:00:01", "1001"});
    Connection hbase = connect();
    for (int t = 0; t < threads; t++) {
      int first = t;
      new Thread(() -> {
        try (Table table = hbase.getTable(TableName.valueOf(NAMESPACE, "dim_user_info"))) {
          for (int id = first; ; ) {
            List<Put> puts = new ArrayList<>(batch);
            for (int i = 0; i < batch; i++, id += threads) {
              byte[] key = Bytes.toBytes(Integer.toString(id));
              Put put = new Put(key);
              for (int c = 0; c < columns.length; c++) put.addColumn(FAMILY, columns[c], c == 0 ? key : values[c]);
              puts.add(put);
            }
            table.put(puts);
            Meter.add(batch, total);
          }
        } catch (Exception e) {
          e.printStackTrace();
          Runtime.getRuntime().halt(1);
        }
      }).start();
    }
  }
}

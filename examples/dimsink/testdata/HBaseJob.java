import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hbase.thirdparty.com.google.gson.JsonElement;
import org.apache.hbase.thirdparty.com.google.gson.JsonObject;
import org.apache.hbase.thirdparty.com.google.gson.JsonParser;

/**
 * HBaseJob ZOOKEEPER RULES CHANGES NAMESPACE OTHER: writes Maxwell's changes into a new namespace as the Java job does,
 * and then prints the cells of that namespace and of another. A rule is a line of source;sink;family;columns;key.
 */
public class HBaseJob {
  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hbase.zookeeper.quorum", args[0]);
    try (Connection hbase = ConnectionFactory.createConnection(conf)) {
      hbase.getAdmin().createNamespace(NamespaceDescriptor.create(args[3]).build());
      List<String> rules = Files.readAllLines(Path.of(args[1]));
      for (String rule : rules.subList(1, rules.size())) write(hbase, args[3], rule.split(";"), Files.readAllLines(Path.of(args[2])));
      print(hbase, args[3]);
      print(hbase, args[4]);
    }
  }

  static void write(Connection hbase, String namespace, String[] rule, List<String> changes) throws Exception {
    TableName name = TableName.valueOf(namespace, rule[1]);
    hbase.getAdmin().createTable(TableDescriptorBuilder.newBuilder(name).setColumnFamily(ColumnFamilyDescriptorBuilder.of(rule[2])).build());
    Table table = hbase.getTable(name);
    for (String line : changes) {
      JsonObject change = JsonParser.parseString(line).getAsJsonObject();
      JsonObject row = change.getAsJsonObject("data");
      if (!change.get("table").getAsString().equals(rule[0]) || row.size() == 0) continue;
      byte[] key = Bytes.toBytes(row.get(rule[4]).getAsString());
      if (change.get("type").getAsString().equals("delete")) {
        table.delete(new Delete(key));
        continue;
      }
      Put put = new Put(key);
      for (String column : rule[3].split(",")) {
        JsonElement value = row.get(column);
        if (!value.isJsonNull()) put.addColumn(Bytes.toBytes(rule[2]), Bytes.toBytes(column), Bytes.toBytes(value.getAsString()));
      }
      table.put(put);
    }
  }

  static void print(Connection hbase, String namespace) throws Exception {
    for (TableName name : hbase.getAdmin().listTableNamesByNamespace(namespace)) {
      if (name.getQualifierAsString().startsWith("dimflow_")) continue;
      for (Result row : hbase.getTable(name).getScanner(new Scan())) {
        for (Cell cell : row.rawCells()) {
          System.out.println(name + " " + Bytes.toStringBinary(row.getRow()) + " " + Bytes.toStringBinary(CellUtil.cloneFamily(cell)) + ":"
              + Bytes.toStringBinary(CellUtil.cloneQualifier(cell)) + "=" + Bytes.toStringBinary(CellUtil.cloneValue(cell)));
        }
      }
    }
  }
}

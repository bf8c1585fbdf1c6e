import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.AsyncDataStream;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.async.AsyncFunction;
import org.apache.flink.streaming.api.functions.async.ResultFuture;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.JedisPool;
import redis.clients.jedis.JedisPoolConfig;

/**
 * FlinkJoin TOPIC TO: a DWD job as users write it, at least once, to the topic's end. Each dimension is one async
 * function, which asks Redis through a pool of threads and of Jedis connections. Redis must have every row.
 */
public class FlinkJoin implements AsyncFunction<FlinkJoin.Wide, FlinkJoin.Wide> {
  private static final int THREADS = 16, PORT = Integer.getInteger("port");
  private static final ExecutorService POOL = Executors.newFixedThreadPool(THREADS);
  private static final JedisPool REDIS = connect();

  /** A bean of plain fields, which Flink copies faster than a JSON object. */
  public static class Wide {
    public long id, order_id, course_id, user_id, province_id, source_id;
    public java.math.BigDecimal final_amount;
    public String create_time, course_name, subject_name, category_name, province_name, source_site, user_level, subject_id, category_id;
  }

  interface Key extends java.io.Serializable { Object of(Wide order); }

  interface Fill extends java.io.Serializable { void with(Wide order, JSONObject row); }

  private final String table;
  private final Key key;
  private final Fill fill;

  FlinkJoin(String table, Key key, Fill fill) {
    this.table = table;
    this.key = key;
    this.fill = fill;
  }

  private static JedisPool connect() {
    JedisPoolConfig config = new JedisPoolConfig();
    config.setMaxTotal(THREADS);
    config.setMaxIdle(THREADS);
    return new JedisPool(config, "127.0.0.1", PORT + 1, 60_000);
  }

  public static void main(String[] args) throws Exception {
    String broker = "127.0.0.1:" + (PORT + 2), to = args[1];
    KafkaSource<String> changes = KafkaSource.<String>builder()
        .setBootstrapServers(broker).setTopics(args[0]).setStartingOffsets(OffsetsInitializer.earliest()).setBounded(OffsetsInitializer.latest())
        .setValueOnlyDeserializer(new SimpleStringSchema()).build();
    StreamExecutionEnvironment env = Flinks.environment(Math.min(4, Runtime.getRuntime().availableProcessors()));
    DataStream<Wide> orders = env.fromSource(changes, WatermarkStrategy.noWatermarks(), "changes")
        .flatMap((String json, Collector<Wide> out) -> {
          JSONObject change = JSON.parseObject(json);
          if (change.getString("table").equals("order_detail")) out.collect(change.getJSONObject("data").toJavaObject(Wide.class));
        }).returns(Wide.class);
    for (FlinkJoin join : List.of(
        new FlinkJoin("course_info", o -> o.course_id, (o, row) -> { o.course_name = row.getString("COURSE_NAME"); o.subject_id = row.getString("SUBJECT_ID"); }),
        new FlinkJoin("base_subject_info", o -> o.subject_id, (o, row) -> { o.subject_name = row.getString("SUBJECT_NAME"); o.category_id = row.getString("CATEGORY_ID"); }),
        new FlinkJoin("base_category_info", o -> o.category_id, (o, row) -> { o.category_name = row.getString("CATEGORY_NAME"); o.subject_id = o.category_id = null; }),
        new FlinkJoin("base_province", o -> o.province_id, (o, row) -> o.province_name = row.getString("NAME")),
        new FlinkJoin("base_source", o -> o.source_id, (o, row) -> o.source_site = row.getString("SOURCE_SITE")),
        new FlinkJoin("user_info", o -> o.user_id, (o, row) -> o.user_level = row.getString("USER_LEVEL")))) {
      orders = AsyncDataStream.unorderedWait(orders, join, 5, TimeUnit.MINUTES);
    }
    KafkaRecordSerializationSchema<Wide> record = (order, context, time) ->
        new ProducerRecord<>(to, ("{\"id\":" + order.id + "}").getBytes(StandardCharsets.UTF_8), JSON.toJSONBytes(order));
    orders.sinkTo(KafkaSink.<Wide>builder().setBootstrapServers(broker).setRecordSerializer(record).setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE).build());
    env.execute();
    Runtime.getRuntime().halt(0);
  }

  @Override
  public void asyncInvoke(Wide order, ResultFuture<Wide> result) {
    POOL.execute(() -> {
      try (Jedis redis = REDIS.getResource()) {
        fill.with(order, JSON.parseObject(redis.get("dim:dim_" + table + ":ID:" + key.of(order))));
        result.complete(List.of(order));
      } catch (Exception e) {
        result.completeExceptionally(e);
      }
    });
  }
}
